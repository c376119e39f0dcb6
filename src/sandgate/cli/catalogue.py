"""The list of all commands, which can be read without importing any of them.

Each entry of GROUPS has a command's name, the module in `commands` that defines it as
`NAME_command`, and its line in `sandgate --help`.
"""

GROUPS = {
    "Run": (
        ("start", "start", "Run an agent in the sandbox (also: agent-start)"),
        ("tell", "tell", "Give the agent its next prompt"),
        ("race", "race", "Give several agents one task, and rank the results"),
        ("acp", "acp", "Run an agent for your editor"),
        ("exec", "running", "Run a command inside"),
        ("shell", "running", "Open a shell inside"),
        ("up", "running", "Keep the sandbox running"),
        ("stop", "running", "Stop the sandbox; its work stays"),
        ("attach", "detached", "Join a running agent"),
        ("wait", "detached", "Wait for a detached agent"),
        ("logs", "detached", "Show the latest agent's output"),
        ("login", "accounts", "Log an agent in with your subscription, or an MCP server"),
        ("logout", "accounts", "Log an agent out"),
        ("import", "accounts", "Copy in your instructions, skills and commands"),
    ),
    "Workspaces": (
        ("init", "init", "Make a workspace"),
        ("fork", "fork", "Make a workspace from this one's present state"),
        ("board", "board", "Watch and steer every workspace, live"),
        ("ls", "status", "List every workspace"),
        ("status", "status", "Show where this workspace stands"),
        ("path", "path", "Print the sandbox clone's path"),
        ("open", "files", "Open the sandbox clone in your editor"),
        ("cp", "files", "Copy files in or out"),
        ("rewind", "rewind", "Put the files back as a checkpoint has them"),
        ("reset", "pull", "Return the sandbox to the original's state"),
        ("recreate", "remove", "Rebuild the sandbox clean, keeping the work"),
        ("rm", "remove", "Remove a workspace"),
    ),
    "Commits": (
        ("pull", "pull", "Bring your commits into the sandbox (also: agent-pull)"),
        ("diff", "diff", "Show the sandbox's work"),
        ("review", "tell", "Comment on that work in your editor, for the agent"),
        ("push", "push", "Review its commits and take them (also: agent-push)"),
        ("undo", "push", "Reverse the last push"),
    ),
    "Access": (
        ("requests", "requests", "List and answer what agents were refused"),
        ("allow", "network", "Allow a host"),
        ("deny", "network", "Deny a host"),
        ("net", "network", "Rules, the log, forwards and published ports"),
        ("secret", "secrets", "Keys that the sandbox can use but not read"),
        ("usage", "usage", "Show the tokens and dollars used"),
        ("db", "databases", "Task databases"),
    ),
    "Boundary": (
        ("inspect", "boundary", "List all that the sandbox has been given"),
        ("audit", "audit", "Show what was started, allowed, landed and spent"),
        ("verify", "boundary", "Test the boundary"),
        ("doctor", "boundary", "Check this machine"),
        ("trust", "settings", "Approve the project's .sandgate.yaml and dev container"),
    ),
    "Set-up": (
        ("build", "upkeep", "Build or update the image, agents and tools"),
        ("config", "settings", "Show each setting and where it came from"),
        ("shell-init", "shell_init", "Print aliases and completion for your shell"),
        ("gc", "upkeep", "Remove leftovers and outdated images"),
    ),
}
MODULES = {name: module for commands in GROUPS.values() for name, module, _ in commands}
SUMMARIES = {name: summary for commands in GROUPS.values() for name, _, summary in commands}

# The programs that stand for one command each.
SHORTCUTS = {"agent-start": "start", "agent-pull": "pull", "agent-push": "push"}
# These hand whatever follows `--` to an agent.
PASS_ARGUMENTS_ON = ("start", "race", "acp", "login")
# These return another program's exit code, so a failure of the sandbox has a code of its own.
PASS_EXIT_CODE_ON = ("start", "exec", "wait", "shell", "attach", "tell", "review")
# With this variable set, a program completes its command line instead of running it.
COMPLETION_VARIABLE = "_SANDGATE_COMPLETE"
