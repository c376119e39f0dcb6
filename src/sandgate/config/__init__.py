"""Settings: their schema, how files are read, and which project files are trusted."""
