"""From any MODEL to a classifier."""
