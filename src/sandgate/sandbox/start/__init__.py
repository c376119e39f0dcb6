"""The steps of a start, which the supervisor takes. `planning.py` is the place to begin reading."""
