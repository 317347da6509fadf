"""Make the videos that a suite asks for."""
