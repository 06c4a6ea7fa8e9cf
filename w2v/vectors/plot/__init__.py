"""Pictures of words on a plane."""
