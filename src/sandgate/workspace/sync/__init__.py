"""Keeps the agent's repository and the clone in step. Start reading at `syncing.py`."""
