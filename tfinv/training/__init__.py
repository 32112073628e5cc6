"""Recipes, the fit loop and the run folder."""
