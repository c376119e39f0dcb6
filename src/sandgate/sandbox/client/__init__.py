"""A command's side of a sandbox: entering it, using it, and stopping it."""
