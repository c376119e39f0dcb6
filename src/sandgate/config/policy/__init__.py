"""Policy files, which set ceilings that no settings file or command can pass."""
