"""Reads what the agent has: its git dir as data, and its tree of files.

The host runs this code on a shared workspace, and the sandbox runs it on a mirrored one, so both
forms agree on what counts as work. It is copied into the image: use only the standard library.
"""
