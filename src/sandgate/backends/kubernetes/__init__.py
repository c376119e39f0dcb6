"""Sandboxes as pods, reached through the user's own `kubectl`."""
