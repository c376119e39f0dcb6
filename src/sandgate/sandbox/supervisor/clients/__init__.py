"""Serves the supervisor's clients: their sessions, and the commands that they run inside."""
