"""Where things are inside a sandbox. The image and the host must agree on these."""

from __future__ import annotations

HOME = "/home/agent"
WORKSPACES = "/workspace"
AGENT_VOLUME = "/agent"
PROFILE_STORE = "/sandgate/profile"  # What a profile shares among its projects. Read-only.
TEMPORARY = ("/tmp", "/var/tmp")
PROGRAMS = "/opt/sandgate"
# Python, git, a shell and the core utilities, which load nothing that the agent can change.
OWN = "/own/bin"
PYTHON = f"{OWN}/python3"
RUNTIME = f"{PROGRAMS}/runtime/bin"  # Node and Python for agents and installers, on any image.
RUNTIME_PYTHON = f"{RUNTIME}/python3"
MANAGED = "/sandgate/managed"  # Agents' managed settings. Their usual folders in /etc link to it.
AGENTS = f"{PROGRAMS}/agents"
ADAPTERS = f"{PROGRAMS}/adapters"  # The programs that speak ACP for some of the agents.
TOOLS = "/opt/tools"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
MOUNTS = "/sandgate/mounts"
# A link to / in the inner engine's image. Podman puts a mount made through it on top of its tmpfs.
ROOT_LINK = "/sandgate/root"
FOR_SERVICES = f"{PROGRAMS}/for-services"  # Also mounted in the services' containers.
ENGINE_SOCKETS = "/sandgate/engine"  # The inner engine's sockets, with `containers.enabled`.
ENGINE_DATA = "/var/lib/engine"  # The inner engine's data, in that engine's own container.

# Written afresh at each start and at each change of the settings.
FILES = "/run/sandgate"
INSTRUCTIONS_FILE = f"{FILES}/instructions.md"
MCP_FILE = f"{FILES}/mcp.json"
ADDED_PACKAGES_FILE = f"{FILES}/.system/packages"  # `sudo` lists there what it has installed.
PASTED = f"{HOME}/pasted"  # The images that the user has pasted or dragged in.
ON_START_LOG = f"{HOME}/.cache/on_start.log"
