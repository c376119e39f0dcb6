"""Earlier states of a workspace's files, kept on the host and out of the clone's refs."""
