"""Workspaces: their records, and how work moves between the agent, the clone and the original."""
