"""The one door to git, and what can be done with it in any repository."""
