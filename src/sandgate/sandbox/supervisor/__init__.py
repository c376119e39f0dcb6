"""One sandbox's life. `supervisor.Supervisor` wires the parts together."""
