"""Keeps the agent's repository and the sandbox clone in step. `syncing.py` is the way in."""
