"""Looks inside a Keras model, layer by layer, and at its data."""
