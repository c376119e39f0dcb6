"""Running commands and agents in the sandbox."""
