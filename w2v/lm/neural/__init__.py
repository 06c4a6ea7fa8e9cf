"""Feed-forward and recurrent language models."""
