"""Moves commits between the sandbox clone and the original: pull, push, undo and reset."""
