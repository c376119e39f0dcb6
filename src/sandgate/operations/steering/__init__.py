"""The way back to an agent: a further prompt, comments on its diff, or a conflict to resolve."""
