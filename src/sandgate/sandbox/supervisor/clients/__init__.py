"""Serves the commands that use the sandbox."""
