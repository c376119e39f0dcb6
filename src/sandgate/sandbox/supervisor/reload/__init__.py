"""Applies the settings to a running sandbox, at the start and on each change."""
