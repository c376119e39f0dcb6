"""A file for each agent, and what all of them are told and given."""
