"""The relay, the sandbox's main process. Its stdin and stdout are the sandbox's only way out.

Every start of a sandbox waits for the relay to load, so the relay does not use asyncio, which would
treble the loading time.
"""
