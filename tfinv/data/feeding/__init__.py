"""From decoded images to the batches that a model is fed."""
