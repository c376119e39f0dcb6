"""Package downloads that a project's workspaces share. Each sandbox gets a copy of its own."""
