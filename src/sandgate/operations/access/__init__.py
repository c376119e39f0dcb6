"""What the sandbox may reach: hosts, ports, keys and databases."""
