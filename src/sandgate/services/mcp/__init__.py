"""MCP servers that are on the host: the way to them from a sandbox, and the user's own."""

import logging

# The SDK logs a traceback for each failure that it also raises, and Sandgate explains those itself.
logging.getLogger("mcp").setLevel(logging.CRITICAL)
