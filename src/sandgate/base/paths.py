"""Every path at which Sandgate keeps settings or state. Nothing here reads or writes a record.

Released versions stored their records under these names, so a name never changes.
"""

from __future__ import annotations

import functools
import os
from pathlib import Path

# Used in place of a container's name while a start in the background has no container yet.
BACKGROUND_START = "starting"
SYSTEM_POLICY = Path("/etc/sandgate/policy.yaml")
POLICY_VARIABLE = "SANDGATE_POLICY"


def named_policy() -> Path | None:
    named = os.environ.get(POLICY_VARIABLE)
    return Path(os.path.abspath(os.path.expanduser(named))) if named else None


def digest(text: str, length: int) -> str:
    import hashlib  # Imported late: it takes 5 ms to load, and joining a sandbox needs no digest.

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
        self.audit = state / "audit.log"
        self.audit_lock = state / "audit.lock"
        self.podman_socket = state / "podman.sock"

        self.workspaces = state / "workspaces"
        self.projects = state / "projects"
        self.identities = state / "identities"
        # A lock for each command that watches for access requests.
        self.watchers = state / "watchers"
        self.proven_engines = state / "inner-engines.json"
        self.downloads = state / "downloads"
        self.locks = state / "locks"
        self.image_lock = self.locks / "image"
        self.race_lock = self.locks / "race"  # While a race's workspaces are given their names.
        # Held while an entry of a race begins a call to a model.
        self.spending_lock = self.locks / "spending"
        self.crash_reports = state / "crashes"
        self.verify_reports = state / "reports"
        self.verify_fixtures = state / "verify"
        # A command that fetches a key runs here, so that it picks up no file from its current
        # folder.
        self.empty_folder = state / "empty"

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
        """Create a folder in the state folder, and return it. Other users cannot enter either."""
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def owner(self) -> str:
        """The id that labels this state folder's containers, volumes and images on an engine.

        The id depends on the machine's name, since two machines may share a remote engine. It is
        stored at its first use, so that renaming the machine does not orphan the volumes.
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

    def conflicts_of(self, original: Path) -> Path:
        return self.state / "conflicts" / f"{digest(str(original), 16)}.json"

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
    """The paths of one workspace's state. No container sees any of it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.store = folder / "read"  # The git objects that the agent has been given.
        # Where earlier releases let an agent write its git dir. The host never runs git on it.
        self.shared_git_dir = folder / "write" / "agent.git"
        self.host = host = folder / "host"

        self.record = host / "workspace.json"
        # The record, while the workspace is being made or removed.
        self.unfinished_record = host / "unfinished.json"
        # A copy of a damaged record, kept when the record is repaired.
        self.damaged_record = host / "workspace.damaged"
        self.sync_state = host / "sync-state.json"
        # An earlier release's sync state. Upgrading the workspace deletes it.
        self.former_sync_state = host / "sync.json"
        # Exists until an upgrade has made the clone safe to open.
        self.upgrading = host / "upgrading"
        # The files with which an upgraded workspace's volume will be filled.
        self.shared_archive = host / "shared.tar"
        self.checkpoints = host / "checkpoints.json"
        self.checkpoint_objects = host / "checkpoints"
        self.former_ignore_rules = host / "ignore-rules"
        self.rewound = host / "rewound.json"  # Rewinds that the agent has yet to be told about.
        self.made_by_setup = host / "made-by-setup.json"
        self.transfer_history = host / "ledger.json"
        self.network_exceptions = host / "network.json"
        self.seal = host / "seal.json"
        self.original_mark = host / "original.json"
        self.scratch_settings = host / "scratch-settings.json"
        self.start_facts = host / "facts.json"
        self.setup_done = host / "setup.json"
        self.copied = host / "copied.json"
        self.brought = host / "brought.json"  # The files that `start --with-uncommitted` brought.
        # Exists until the workspace's first sandbox has started.
        self.untouched = host / "untouched"
        self.has_downloads = host / "has-downloads"
        self.editor_sessions = host / "editor-sessions.json"
        self.requests = host / "requests.json"
        self.usage = host / "usage.json"
        self.audited = host / "audited.json"  # The part of that which the audit record has.
        self.open_runs = host / "open-runs.json"
        self.authors = host / "authors.json"
        self.uncommitted_authors = host / "uncommitted-authors.json"
        # The workspaces that share a spending limit with this one.
        self.shared_cap = host / "shared-cap.json"
        # What the model calls that are under way may still spend.
        self.reserved_usage = host / "reserved.json"
        # Exists while the inner engine runs. If it is left behind, that engine's containers may
        # still own files in the volumes.
        self.engine_running = host / "engine-running"
        self.merge_verdicts = host / "merges.json"
        self.run = host / "run.json"
        self.inherited_run = host / "inherited-run.json"  # A fork has its conversation.
        self.agenda = host / "agenda.json"
        # Prompts that were still on the agenda when the user began another conversation.
        self.unsent_prompts = host / "unsent-prompts.txt"
        self.review = host / "review.diff"  # The file in which the user writes comments.
        self.review_as_shown = host / "review.json"
        self.last_review = host / "last-review.diff"  # A copy of the last one that had comments.
        self.race_entry = host / "race.json"
        self.status = host / "status.json"

        # Journals, from which the next command finishes or undoes a step that was cut short.
        self.reinit_journal = host / "restart.json"
        self.restore_journal = host / "restoring.json"
        self.base_journal = host / "changing-base.json"
        self.landing_journal = host / "landing.json"  # A push to several repositories.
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
        self.review_lock = host / "reviewing.lock"
        self.turns_lock = host / "turns.lock"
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
    """The journal of a change to the original's working files.

    It is in the original's git dir, not with one workspace, since any workspace may push next.
    """
    return git_dir / "sandgate-checkout.json"


def beside_clone(clone: Path, slug: str, kind: str) -> Path:
    """A path next to a clone, for files taken out of it. On one disk, a move is only a rename."""
    return clone.with_name(f".{slug}.{kind}")


def abbreviated(path: Path) -> str:
    """The path as a message shows it, with `~` for the user's home folder."""
    home = Path.home()
    return f"~/{path.relative_to(home)}" if path.is_relative_to(home) and home.name else str(path)


# Cached, because a listing asks for each workspace's paths several times.
_paths_in = functools.lru_cache(1024)(WorkspacePaths)
