"""A running sandbox: the supervisor that owns it, a command's side of it, and their protocol."""
