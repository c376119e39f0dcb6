"""Tells the user when an agent waits, ends, asks for a host or meets a limit."""
