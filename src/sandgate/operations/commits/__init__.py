"""Reading the sandbox's work, and moving commits in and out."""
