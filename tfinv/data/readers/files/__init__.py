"""The readers of image files: folders, and CSV lists."""
