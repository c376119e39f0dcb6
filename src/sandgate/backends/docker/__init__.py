"""Docker, and Podman through Docker's API. No other package knows that API or its JSON."""
