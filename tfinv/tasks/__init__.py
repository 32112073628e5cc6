"""A task says what a model's output means, and how two outputs are compared."""
