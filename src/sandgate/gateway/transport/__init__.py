"""Carries connections: the tunnel, the proxy, the key broker and published ports."""
