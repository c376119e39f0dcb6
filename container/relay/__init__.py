"""The container's main process. Its stdin and stdout are the sandbox's only way out.

Every start waits for it to load, so it does without asyncio, which would treble that time.
"""
