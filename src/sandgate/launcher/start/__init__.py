"""Starts a new sandbox."""
