"""Pairs models with the images that they are tested on, and their classes with the labels."""
