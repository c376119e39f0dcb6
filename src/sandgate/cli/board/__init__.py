"""The live screen. It shows what operations return, and leaves its actions to the commands."""
