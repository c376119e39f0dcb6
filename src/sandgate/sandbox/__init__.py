"""A sandbox's start, the supervisor that owns it, the supervisor's clients, and their protocol."""
