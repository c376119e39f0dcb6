"""Decides which connections may leave the sandbox."""
