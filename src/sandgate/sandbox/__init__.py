"""The container: engine, image, agents, supervisor, limits and services."""
