"""What a model's output means, and how two outputs are compared."""
