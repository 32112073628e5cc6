"""The work of the Keras adapter that needs Keras imported."""
