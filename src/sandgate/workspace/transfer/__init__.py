"""Moves work between a workspace and the original, or back in time: pull, push, undo and rewind."""
