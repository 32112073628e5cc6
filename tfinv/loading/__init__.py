"""Finds and loads a MODEL of any kind, as a `Model`."""
