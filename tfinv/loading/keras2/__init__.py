"""Reads the model files that Keras 3 does not: those of earlier releases, and many `.h5` files.

The file's description is upgraded. Where that is not enough, the model is built anew from it, out
of Keras 3's layers, so that it can be profiled, converted and trained like any other. Nothing in
the file is run.
"""
