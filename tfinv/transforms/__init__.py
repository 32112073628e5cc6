"""The kinds of transform, and the one warp that training and measuring share."""
