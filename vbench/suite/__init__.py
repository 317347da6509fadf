"""Prompts, and the videos that answer them."""
