"""Where things are inside a sandbox. The image and the host must agree on these."""

from __future__ import annotations

HOME = "/home/agent"
WORKSPACES = "/workspace"
AGENT_VOLUME = "/agent"
PROFILE_STORE = "/sandgate/profile"  # What a profile shares among its projects. Read-only.
TEMPORARY = ("/tmp", "/var/tmp")
PROGRAMS = "/opt/sandgate"
RUNTIME = f"{PROGRAMS}/runtime/bin"  # Sandgate's own Node and Python, whatever a project has.
PYTHON = f"{RUNTIME}/python3"
AGENTS = f"{PROGRAMS}/agents"
TOOLS = "/opt/tools"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
MOUNTS = "/sandgate/mounts"
# A link to /. A mount made through it has a longer path, so Podman puts it on top of its own tmpfs.
ROOT_LINK = "/sandgate/root"
FOR_SERVICES = f"{PROGRAMS}/for-services"  # Also mounted in the services' containers.
ENGINE_SOCKETS = "/sandgate/engine"  # The inner engine's sockets, with `containers.enabled`.
ENGINE_DATA = "/var/lib/engine"  # The inner engine's data, in that engine's own container.

# Written afresh at each start and at each change of the settings.
FILES = "/run/sandgate"
INSTRUCTIONS_FILE = f"{FILES}/instructions.md"
MCP_FILE = f"{FILES}/mcp.json"
