"""Reading labelled images, and feeding them to training."""
