"""A command's side of a sandbox: starting, joining, using, stopping and removing it."""
