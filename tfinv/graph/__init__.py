"""Reading and rewriting Keras graphs: taps, shared prefixes, copies and `antialias`."""
