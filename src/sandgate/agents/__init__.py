"""The agents that Sandgate can run, and the instructions, variables and files that they get."""
