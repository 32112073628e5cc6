"""Runs models on transformed images, and does each piece of that work once."""
