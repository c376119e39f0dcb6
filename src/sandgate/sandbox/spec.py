"""What the engine is asked to create. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sandgate.config.schema import Limits, Mount, Settings
from sandgate.records import Json
from sandgate.sandbox.agents import FILES, HOME, Agent
from sandgate.sandbox.capabilities import Capabilities
from sandgate.sandbox.engine import LABEL
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.shared import STORE_INSIDE

WORKSPACE_LABEL, SANDBOX_LABEL = "sandgate.workspace", "sandgate.sandbox"
VERIFY_PROFILE = "_verify-"  # No profile of the user's can start like this.
# No other container has these folders. Only in them can a Unix socket be made, so that no socket
# joins two sandboxes: a descriptor sent through one would get round the mount over `.git`.
_PRIVATE = ("/workspace", HOME, "/tmp", "/var/tmp", "/dev/shm")
_CONFINE = ["/opt/sandgate/confine", FILES, *_PRIVATE, "--"]
RELAY = ["/opt/sandgate/node", "--v8-pool-size=1", "/opt/sandgate/relay.js"]


class Volume(NamedTuple):
    name: str
    target: str
    labels: dict[str, str]


def agent_volume(owner: str, agent: str, profile: str) -> Volume:
    labels = {LABEL: owner, "sandgate.agent": agent, "sandgate.profile": profile}
    return Volume(f"sandgate-{owner}-agent-{len(agent)}-{agent}-{profile}", "/agent", labels)


def volumes(ws: Workspace, owner: str, agent: Agent | None, profile: str) -> list[Volume]:
    labels = {LABEL: owner, WORKSPACE_LABEL: ws.slug}
    found = [Volume(f"sandgate-{owner}-home-{ws.slug}", HOME, labels)]
    if ws.form == "mirrored":
        found.append(Volume(f"sandgate-{owner}-tree-{ws.slug}", "/workspace", labels))
    return [*found, agent_volume(owner, agent.name, profile)] if agent else found


def mount_points(mounts: Sequence[Mount]) -> dict[str, str]:
    """Where each mount really goes. One meant for a private folder is reached through a link."""
    private = tuple(f"{folder}/" for folder in _PRIVATE)
    return {
        mount.target: f"/sandgate/mounts/{n}" if mount.target.startswith(private) else mount.target
        for n, mount in enumerate(mounts)
    }


def confinement(limits: Limits, capabilities: Capabilities) -> Json:
    """What the sandbox and its services have in common."""
    enforced: dict[str, Json] = {
        "memory": {"Memory": limits.memory, "MemorySwap": limits.memory},
        "cpus": {"CpuPeriod": 100_000, "CpuQuota": int((limits.cpus or 0) * 100_000)},
        "pids": {"PidsLimit": limits.pids},
    }
    return {
        "AutoRemove": True,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges"],
        "ShmSize": 512 * 1024**2,
        # Or the engine would write the whole tunnel to disk.
        "LogConfig": {"Type": "none"},
        **{
            k: v
            for name, keys in enforced.items()
            if name not in capabilities.unenforced
            for k, v in keys.items()
        },
    }


def container(
    ws: Workspace,
    settings: Settings,
    capabilities: Capabilities,
    *,
    image: str,
    labels: Mapping[str, str],
    env: Mapping[str, str],
    named: Sequence[Volume],
    mounts: Sequence[Mount],
) -> Json:
    own = []
    if ws.form == "shared":
        # The clone by itself, never its parent: the agent could rename it and unmask `.git`.
        own = [
            Mount(ws.clone, ws.inside, writable=True),
            Mount(ws.agent_git, f"{ws.inside}/.git", writable=True),
            Mount(ws.store, STORE_INSIDE),
        ]
    # Only the older syntax can relabel, and only folders of our own may be relabelled.
    relabelled = [f"{m.source}:{m.target}:{'rw' if m.writable else 'ro'},z" for m in own]
    points = mount_points(mounts)
    plain = [
        *([] if capabilities.selinux else own),
        *(m._replace(target=points[m.target]) for m in mounts),
    ]
    binds = [
        {
            "Type": "bind",
            "Source": str(mount.source),
            "Target": mount.target,
            "ReadOnly": not mount.writable,
            # A mount below it would stay writable.
            "BindOptions": {"NonRecursive": True} if mount not in own else {},
        }
        for mount in plain
    ]
    return {
        "Image": image,
        "Entrypoint": [*_CONFINE, *RELAY],
        "Healthcheck": {"Test": ["NONE"]},  # The engine would run an image's own unconfined.
        "Cmd": [],
        "User": "{}:{}".format(*capabilities.user),
        "Hostname": "sandgate",
        "WorkingDir": "/",
        "Env": [f"{name}={value}" for name, value in env.items()],
        "Labels": dict(labels),
        # The relay exits when its input ends, so the container cannot outlive its supervisor.
        "OpenStdin": True,
        "StdinOnce": True,
        "HostConfig": {
            **confinement(capabilities.fit(settings.limits), capabilities),
            "NetworkMode": "none",
            "IpcMode": "private",
            "Init": True,
            "ReadonlyRootfs": True,
            "ExtraHosts": ["sandgate:127.0.0.1"],
            "Tmpfs": dict.fromkeys(("/tmp", "/var/tmp", FILES), "rw,exec,nosuid,nodev,mode=1777"),
            "Binds": relabelled if capabilities.selinux else [],
            "Mounts": [
                *binds,
                *({"Type": "volume", "Source": v.name, "Target": v.target} for v in named),
            ],
            **({"Runtime": settings.runtime} if settings.runtime else {}),
        },
    }
