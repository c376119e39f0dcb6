"""Reads and writes a tree of working files, and reads a git dir as data.

The host runs this code on the clone, and the sandbox runs it on the agent's files. It is copied
into the image: use only the standard library.
"""
