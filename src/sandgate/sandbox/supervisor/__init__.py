"""The supervisor: the host process that starts one sandbox, and owns it until it ends.

`main.py` is the place to begin reading, and `supervisor.py` wires the parts together.
"""
