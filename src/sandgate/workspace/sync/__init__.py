"""Keeps the agent's repository and the sandbox clone in step, in both forms."""
