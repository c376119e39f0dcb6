"""What the command line, the supervisor and the relay tell each other, and what they publish."""
