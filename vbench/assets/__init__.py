"""Weights and data files: the table of them, and the cache that holds them."""
