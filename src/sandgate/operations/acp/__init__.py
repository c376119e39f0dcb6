"""`acp`: stands between an editor and a sandboxed agent. Begin with `bridge.py`."""
