"""True tags, masks and boxes: their one form, and where they lie on a canvas."""
