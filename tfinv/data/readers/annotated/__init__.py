"""Finds and reads the masks and boxes that lie beside image files."""
