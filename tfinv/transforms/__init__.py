"""The changes to an image that training and measuring share: what they are, and their ranges."""
