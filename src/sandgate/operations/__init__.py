"""A function for each use case. Each returns data, and leaves printing and asking to its caller."""
