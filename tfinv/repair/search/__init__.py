"""The search among the remedies and their combinations, on the validation images alone."""
