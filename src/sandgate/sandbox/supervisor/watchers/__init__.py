"""What the supervisor keeps checking while the sandbox runs."""
