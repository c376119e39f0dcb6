"""What every package builds on: errors, paths, stored records, locks, processes, logs and text."""
