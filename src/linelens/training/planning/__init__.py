"""What is decided before training: the data, its split, and how images are read."""
