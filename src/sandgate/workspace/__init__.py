"""The git boundary: how commits cross between the agent, the clone and the original."""
