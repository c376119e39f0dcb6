"""Each project has its own volume for an agent. A profile's store shares a login and imports."""
