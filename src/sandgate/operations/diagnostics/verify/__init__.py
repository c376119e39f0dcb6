"""Tests the boundary in a disposable sandbox."""
