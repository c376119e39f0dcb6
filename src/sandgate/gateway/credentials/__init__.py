"""The user's keys: where each comes from, and how its provider takes it."""
