"""A project's devcontainer.json: finding it, reading it, and what it adds to the settings."""
