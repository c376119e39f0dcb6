"""The volumes that hold agents' logins and settings.

Each project has its own volume for an agent. A profile also has a store: a volume through which its
projects share one login, and the files that the user has imported.
"""
