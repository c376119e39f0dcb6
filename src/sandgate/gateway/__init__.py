"""The network boundary of a sandbox: its tunnel, policy, proxy, key broker, log and usage."""
