"""One file a verb: the functions that `tfinv` exports and the commands call.

Each checks its arguments before it imports TensorFlow, so that a mistake shows at once.
"""
