"""A file for each provider whose keys Sandgate knows by name."""
