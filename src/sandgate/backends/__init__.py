"""The back ends: the only code that knows how to drive a container engine or a cluster."""
