"""A function for each use case. It returns data, and never prints or asks."""
