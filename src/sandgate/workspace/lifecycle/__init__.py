"""Makes, rebuilds, repairs and erases a workspace's files."""
