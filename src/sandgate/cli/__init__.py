"""The command line: parses arguments, calls an operation, and shows the result.

This is the only package that prints to the user or asks them questions.
"""
