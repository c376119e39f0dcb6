"""The network boundary: tunnel, policy, proxy, key broker and log."""
