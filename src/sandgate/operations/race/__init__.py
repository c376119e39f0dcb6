"""One task for several agents, each in a workspace of its own."""
