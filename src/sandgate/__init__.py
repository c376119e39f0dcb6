"""Run coding agents unattended in a container, on their own clone of your repository."""

__version__ = "0.1.0"
