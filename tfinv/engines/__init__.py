"""Faster ways to run a model while it is measured, which give the same predictions."""
