"""Decoding, resizing and holding images."""
