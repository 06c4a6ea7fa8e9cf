"""Exact search for the nearest words."""
