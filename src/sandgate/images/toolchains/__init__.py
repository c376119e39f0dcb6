"""The tools that a project can have: a file for each language, and how they are chosen."""
