"""The user's keys: where each comes from, and how its provider expects to be sent it."""
