"""The interface through which the rest of Sandgate uses an engine.

A back end implements `Backend` for the engine as a whole, and `Instance` for one sandbox on it.
"""

from __future__ import annotations

import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Literal, Protocol

from msgspec import Struct

from sandgate.backends.capabilities import Capabilities
from sandgate.backends.spec import EngineSpec, ResourceLimits, SandboxSpec, ServiceSpec, Volume
from sandgate.base.checks import Check
from sandgate.base.errors import EngineRefusal
from sandgate.base.paths import Home
from sandgate.base.process import Result
from sandgate.base.report import Reporter
from sandgate.base.serialization import Json
from sandgate.config.endpoint import Endpoint

if TYPE_CHECKING:  # Commands that only stop or remove a container need not load the settings.
    from sandgate.config.schema import Settings
    from sandgate.images.addons import Addon, Installed
    from sandgate.images.bundle import Bundle
    from sandgate.images.recipe import Recipe

Kind = Literal["container", "volume", "image"]


class Resource(Struct, frozen=True):
    kind: Kind
    name: str
    labels: Mapping[str, str] = {}
    in_use: bool = False  # Some container was made from this image, or mounts this volume.


class Image(Struct, frozen=True):
    tag: str
    id: str
    created: str
    variables: dict[str, str]
    sources: list[str]  # Where its package managers download from.
    # The versions of the global npm packages, the Postgres client, Node and the image's own tools.
    versions: dict[str, str | None]
    # Which of the recipe's programs the image has. Each maps to its version if the program is
    # Sandgate's own copy, and otherwise to None.
    programs: dict[str, str | None] = {}
    architecture: str | None = None
    devcontainer_label: str = ""  # The settings that a dev container's image carries, as JSON.


OUT_OF_MEMORY = "out of memory"
BY_POLICY = "closed by a network policy"  # A possible value of `Inspection.network_mode`.


class StartProgress:
    """Lets a slow start say what it is waiting for, and lets the caller abandon that start."""

    def __init__(self) -> None:
        self.waiting_for = ""
        self.is_abandoned = False


class OutputChunk(Struct, frozen=True):
    is_stderr: bool
    data: bytes


class Attachment(Struct, frozen=True):
    """A connection to the standard streams of a sandbox's main command.

    Bytes written to `socket` go to its stdin. `split` turns the bytes read from `socket` into
    pieces of stdout and stderr.
    """

    socket: socket.socket
    split: Callable[[bytes], Iterable[OutputChunk]]


class MountInfo(Struct):
    target: str
    type: str
    source: str
    mode: Literal["writable", "read-only"]


class Inspection(Struct, kw_only=True):
    """What a sandbox has been given, as the engine reports it rather than as Sandgate asked."""

    container: str
    image: str
    image_id: str
    runtime: str | None
    user: str
    read_only_root: bool
    privileged: bool
    security_options: list[str]
    capabilities: list[str]
    devices: list[str]
    mounts: list[MountInfo]
    variables: list[str]
    network_mode: str
    limits: ResourceLimits


class ServiceWatch(Protocol):
    """Follows a service while it starts."""

    def has_stopped(self, timeout: float) -> bool: ...

    def last_output(self) -> str: ...

    def close(self) -> None:
        """Stop following. The service goes on."""


class InnerEngine(ServiceWatch, Protocol):
    def run(self, argv: Sequence[str]) -> Result:
        """Run a command in the inner engine's container, as the sandbox's user.

        The last part of its stdout and stderr comes back together, as the result's `err`.
        """

    def copy_in(self, image: str, argv: Sequence[str]) -> Result:
        """Like `run`, with the outer engine's `image` sent to stdin as a tar archive."""

    def destroy(self) -> None: ...


class Instance(ABC):
    """One sandbox on an engine."""

    @abstractmethod
    def attach(self) -> Attachment:
        """Connect to the sandbox's stdin and output, including what it has printed so far.

        This works only on the instance that `Backend.start` returned.
        """

    @abstractmethod
    def exit_reason(self) -> Literal["out of memory", "unknown"]:
        """Why the sandbox has ended. Works only on the instance that `Backend.start` returned."""

    def ending(self) -> str:
        """Why a remote engine has ended the sandbox: OUT_OF_MEMORY, or words for the user.

        The result is empty if the engine gives no reason.
        """
        return ""

    def breach(self) -> str:
        """What has broken the sandbox's isolation since its start, or "" if nothing has.

        On a cluster, for example, someone can add a network policy that lets traffic through.
        """
        return ""

    @abstractmethod
    def resume_relay(self) -> None:
        """Send SIGCONT to the relay, which an agent may have suspended."""

    @abstractmethod
    def account(self) -> Inspection: ...

    def was_throttled(self) -> bool:
        """Whether the engine reports that the CPU limit has slowed the sandbox down."""
        return False

    @abstractmethod
    def start_service(self, spec: ServiceSpec) -> ServiceWatch: ...

    @abstractmethod
    def run_in_service(
        self,
        service: str,
        argv: Sequence[str],
        variables: Mapping[str, str],
        stdin: IO[bytes] | None = None,
    ) -> Result:
        """Run a command in a service's container.

        The last part of its stdout and stderr comes back together, as the result's `err`.
        """

    def start_engine(self, spec: EngineSpec) -> InnerEngine:
        """Start the sandbox's inner engine, replacing any that is already running."""
        raise EngineRefusal("this back end cannot run an engine beside a sandbox")

    @abstractmethod
    def destroy(self) -> None:
        """Remove the sandbox and its services, if they exist, and wait until they are gone."""


class Backend(ABC):
    """Drives one engine or cluster. Constructing a back end does not contact the engine.

    Methods raise EngineError if the engine cannot be reached, and EngineRefusal if it refuses a
    request.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        # The back end for `endpoint.builder`: the engine that builds a cluster's images.
        self.builder: Backend | None = None

    def refuse_unsupported(self, settings: Settings) -> None:  # noqa: B027
        """Raises UsageError for a setting that cannot work on this kind of engine."""

    @abstractmethod
    def probe(self) -> Capabilities: ...

    @abstractmethod
    def find_image(self, recipe: Recipe) -> Image | None: ...

    @abstractmethod
    def ensure_image(
        self, home: Home, recipe: Recipe, reporter: Reporter, *, refresh_parent: bool = False
    ) -> Image:
        """Return the recipe's image, building it first if the engine does not have it."""

    @abstractmethod
    def find_addon(self, home: Home, addon: Addon) -> Installed | None:
        """Look up an installed add-on. The lookup is quick, but may miss another user's install."""

    @abstractmethod
    def install_addon(
        self, home: Home, recipe: Recipe, addon: Addon, reporter: Reporter, title: str
    ) -> Installed:
        """Install the add-on, unless it is installed already. Raises InstallError on failure."""

    def publish_image(
        self,
        home: Home,
        image: Image,
        addons: Sequence[Addon],
        reporter: Reporter,
        *,
        afresh: bool = False,
    ) -> str:
        """Bring the image and add-ons to where sandboxes run. Returns the image's name there."""
        return image.tag

    def push_bundle(self, bundle: Bundle, repository: str, reporter: Reporter) -> str:
        """Build the bundle's image and push it, as the engine that builds for a cluster.

        Returns a name for the pushed image that includes its digest.
        """
        raise EngineRefusal("this back end cannot push an image")

    @abstractmethod
    def ensure_service_image(self, name: str, platform: str | None, reporter: Reporter) -> str:
        """Make a service's image available, pulling it if necessary. Returns the image's id."""

    def ensure_engine_image(self, home: Home, recipe: Recipe, reporter: Reporter) -> None:
        """Build the inner engine's image, `recipe.engine`, unless it exists already."""
        raise EngineRefusal("this back end cannot run an engine beside a sandbox")

    @abstractmethod
    def start(self, spec: SandboxSpec, progress: StartProgress) -> Instance:
        """The container runs by the time that this returns."""

    @abstractmethod
    def chown_volumes(self, spec: SandboxSpec) -> None:
        """Make the sandbox's user the owner of every file in the sandbox's volumes."""

    def run_helper(
        self,
        image: str,
        argv: Sequence[str],
        labels: Mapping[str, str],
        volumes: Sequence[Volume],
        stdin: IO[bytes],
    ) -> Result:
        """Run a command on `volumes` in a throwaway container, as root and with no network.

        Only an engine whose sandboxes can share volumes supports this.
        """
        raise EngineRefusal("this back end cannot run a helper")

    def advice_about(self, said: str) -> str:
        """A hint for the user, if a container's last output shows a known engine problem."""
        return ""

    @abstractmethod
    def instance(self, name: str) -> Instance:
        """A handle on a sandbox that another process has started."""

    @abstractmethod
    def list(self, kind: Kind, labels: Mapping[str, str]) -> Sequence[Resource]:
        """The engine's resources of this kind that carry all of these labels."""

    @abstractmethod
    def remove(self, resource: Resource) -> None:
        """Remove a container, volume or image. It is no error if it is gone already."""

    @abstractmethod
    def diagnose(self, settings: Settings, recipe: Recipe) -> Iterator[Check]:
        """What `doctor` says about the engine."""

    @abstractmethod
    def describe(self) -> Json:
        """Describe the engine for a bug report. The description must contain no secret."""

    @abstractmethod
    def component_versions(self) -> dict[str, str]:
        """The version of each of the engine's components, for the report of `verify`."""
