"""What model files from other tools say of their input and their classes."""
