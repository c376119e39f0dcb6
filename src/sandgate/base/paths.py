"""Every path at which Sandgate keeps settings or state. Nothing here reads or writes a record.

Released versions stored their records under these names, so a name never changes.
"""

from __future__ import annotations

import functools
import os
from pathlib import Path

BACKGROUND_START = "starting"  # Stands for the name of a container that is yet to come.


def digest(text: str, length: int) -> str:
    import hashlib  # Joining a sandbox needs no digest, and this takes 5 ms to load.

    return hashlib.sha256(os.fsencode(text)).hexdigest()[:length]


class Home:
    """One user's settings and state."""

    def __init__(self, config: Path, state: Path, default_work_dir: Path) -> None:
        self.config = config
        self.state = state
        self.default_work_dir = default_work_dir
        self.user_settings = config / "config.yaml"

        self.owner_file = state / "owner"
        self.notes_shown = state / "told.json"
        self.notifications = state / "notifications.json"
        self.keys = state / "secrets.json"
        self.network_exceptions = state / "network.json"
        self.databases = state / "databases.json"
        self.image_generation = state / "image.json"
        self.installed_addons = state / "addons.json"
        self.failed_addons = state / "addon-failures.json"
        self.pushed_images = state / "pushed-images.json"
        self.ready_made_images = state / "ready-made-images.json"
        self.podman_socket = state / "podman.sock"

        self.workspaces = state / "workspaces"
        self.projects = state / "projects"
        self.identities = state / "identities"
        self.watchers = state / "watchers"  # A lock for each command that watches for requests.
        self.proven_engines = state / "inner-engines.json"
        self.downloads = state / "downloads"
        self.locks = state / "locks"
        self.image_lock = self.locks / "image"
        self.race_lock = self.locks / "race"  # While a race's workspaces are given their names.
        self.spending_lock = self.locks / "spending"  # While one of a race's entries begins a call.
        self.crash_reports = state / "crashes"
        self.verify_reports = state / "reports"
        self.verify_fixtures = state / "verify"
        self.empty_folder = state / "empty"  # A key's command runs here, where it finds nothing.

    @classmethod
    def find(cls) -> Home:
        moved = os.environ.get("SANDGATE_HOME")
        if moved:
            return cls.under(Path(moved).expanduser())
        import platformdirs

        return cls(
            platformdirs.user_config_path("sandgate").resolve(),
            platformdirs.user_state_path("sandgate").resolve() / "state",
            Path.home() / "sandboxes",
        )

    @classmethod
    def under(cls, root: Path) -> Home:
        root = root.resolve()
        return cls(root, root / "state", root / "work")

    def make(self, folder: Path) -> Path:
        """Returns a folder of the state, once it exists. The state is closed to other users."""
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def owner(self) -> str:
        """What marks this state folder's containers, volumes and images on an engine.

        The machine's name is part of it, since two machines may share a remote engine. It is
        kept from its first use, so that renaming the machine does not orphan the volumes.
        """
        if not self.owner_file.exists():
            draft = self.make(self.state) / f"owner.{os.getpid()}"
            draft.write_text(digest(f"{os.uname().nodename}:{self.state}", 10))
            draft.replace(self.owner_file)
        return self.owner_file.read_text()

    def trust(self, original: Path) -> Path:
        return self.projects / f"{digest(str(original), 16)}.json"

    def identity(self, original: Path) -> Path:
        return self.identities / f"{digest(str(original), 16)}.json"

    def downloads_of(self, original: Path) -> Path:
        return self.downloads / digest(str(original), 16)

    def creation_lock(self, slug: str) -> Path:
        return self.locks / slug

    def original_lock(self, git_dir: Path) -> Path:
        return self.locks / f"original-{digest(str(git_dir), 16)}"

    def workspace(self, slug: str) -> WorkspacePaths:
        return _paths_in(self.workspaces / slug)

    def every_workspace(self) -> list[WorkspacePaths]:
        slugs = os.listdir(self.workspaces) if self.workspaces.is_dir() else []
        return [self.workspace(slug) for slug in sorted(slugs)]


class WorkspacePaths:
    """One workspace's state. No container sees any of it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.store = folder / "read"  # The objects that the agent has been given.
        # Where earlier releases let an agent write its git dir. The host never runs git on it.
        self.shared_git_dir = folder / "write" / "agent.git"
        self.host = host = folder / "host"

        self.record = host / "workspace.json"
        self.unfinished_record = host / "unfinished.json"  # While it is being made or removed.
        self.damaged_record = host / "workspace.damaged"  # What was left of it, once repaired.
        self.sync_state = host / "sync-state.json"
        self.former_sync_state = host / "sync.json"  # Until the workspace has been upgraded.
        self.upgrading = host / "upgrading"  # Its clone has yet to be made safe to open.
        self.shared_archive = host / "shared.tar"  # What an upgraded workspace's volume is to get.
        self.checkpoints = host / "checkpoints.json"
        self.checkpoint_objects = host / "checkpoints"
        self.former_ignore_rules = host / "ignore-rules"
        self.rewound = host / "rewound.json"  # What the agent has yet to be told.
        self.made_by_setup = host / "made-by-setup.json"
        self.transfer_history = host / "ledger.json"
        self.network_exceptions = host / "network.json"
        self.seal = host / "seal.json"
        self.original_mark = host / "original.json"
        self.scratch_settings = host / "scratch-settings.json"
        self.start_facts = host / "facts.json"
        self.setup_done = host / "setup.json"
        self.copied = host / "copied.json"
        self.brought = host / "brought.json"  # By `start --with-uncommitted`.
        self.untouched = host / "untouched"  # Exists until its first sandbox has started.
        self.has_downloads = host / "has-downloads"
        self.requests = host / "requests.json"
        self.usage = host / "usage.json"
        self.shared_cap = host / "shared-cap.json"  # Whose spending counts with its own.
        self.reserved_usage = host / "reserved.json"  # What its calls under way may still take.
        self.engine_running = host / "engine-running"  # Its containers may own files.
        self.merge_verdicts = host / "merges.json"
        self.run = host / "run.json"
        self.inherited_run = host / "inherited-run.json"  # A fork has its conversation.
        self.race_entry = host / "race.json"
        self.status = host / "status.json"

        # Journals, from which the next command finishes or undoes a step that was cut short.
        self.restart_journal = host / "restart.json"
        self.restore_journal = host / "restoring.json"
        self.base_journal = host / "changing-base.json"
        self.host_pull_journal = host / "pull-on-host.json"
        self.inside_pull_journal = host / "pull-inside.json"
        self.former_showing_journal = host / "showing-on-host.json"
        self.supervisor_log = host / "supervisor.log"
        self.events = host / "events.log"
        self.network_log = host / "network.log"
        self.agent_output = host / "agent.log"
        self.steps = host / "steps.log"
        self.check_output = host / "check.log"

        self.lock = host / "lock"
        self.start_lock = host / "start.lock"
        self.supervisor_lock = host / "supervisor.lock"
        self.scratch_lock = host / "scratch.lock"
        self.markers = host / "containers"  # A file for each container that may still exist.
        self.background_start = self.markers / BACKGROUND_START

        self.control_socket = host / "control.sock"
        self.mcp_socket = host / "mcp.sock"

        self.hooks = host / "hooks"
        self.inbox = host / "inbox.git"
        self.pushed_objects = host / "pushed"
        self.bridges = host / "bridges"
        self.shallow = host / "shallow"
        self.editor_window = host / f"{folder.name}.code-workspace"

    def every_marker(self) -> list[Path]:
        return sorted(self.markers.glob("sandgate-*"))


def project_settings(original: Path) -> Path:
    return original / ".sandgate.yaml"


def checkout_journal(git_dir: Path) -> Path:
    """For the original. It is kept there, since any workspace may be the next to push."""
    return git_dir / "sandgate-checkout.json"


def beside_clone(clone: Path, slug: str, kind: str) -> Path:
    """For what is taken out of a clone. On the same disk, moving it is a rename."""
    return clone.with_name(f".{slug}.{kind}")


def abbreviated(path: Path) -> str:
    """For a message: with `~` for the user's home."""
    home = Path.home()
    return f"~/{path.relative_to(home)}" if path.is_relative_to(home) and home.name else str(path)


_paths_in = functools.lru_cache(1024)(WorkspacePaths)  # A listing asks for each several times.
