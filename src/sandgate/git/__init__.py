"""The only code that runs git, and operations that work in any repository."""
