"""Making, listing, describing and removing workspaces."""
