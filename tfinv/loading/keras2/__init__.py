"""Reads the model files that Keras 3 does not: Keras 2's, and `.h5` files with arithmetic.

The model is built anew from the file's description, out of Keras 3's layers, so that it can be
profiled, converted and trained like any other. Nothing in the file is run.
"""
