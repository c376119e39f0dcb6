"""Default limits, which a small engine may lower. They are not in `schema`: it is slow to load."""

MEMORY = 4 * 1024**3
CPUS = 4
