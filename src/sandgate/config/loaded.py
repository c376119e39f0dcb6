"""The effective settings, with what is known of where they came from."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct, structs

from sandgate.config.addresses import Rule
from sandgate.config.defaults import MEMORY
from sandgate.config.devcontainer.model import Devcontainer
from sandgate.config.layers import Key, Layer
from sandgate.config.schema import Settings


class LoadedSettings(Struct, frozen=True):
    settings: Settings
    layer: Layer
    warnings: tuple[str, ...] = ()
    own: Layer = {}  # What the user's own file sets.
    of_project: frozenset[Key] = frozenset()  # The keys that the project's file has, or has had.
    is_untrusted: bool = False  # The project has a file, or had one, that is not approved.
    project: Path | None = None  # The original that the settings were read for.
    devcontainer: Devcontainer | None = None  # The project's devcontainer.json, if it is trusted.
    # The project's devcontainer.json is not approved as it stands, although it was approved once or
    # a setting names it.
    has_untrusted_devcontainer: bool = False
    # The `read_only` entries of every version of the project's file, from the approved one on, and
    # those of its members and the policy. They make hosts read-only, but do not allow any host.
    untrusted_read_only: tuple[Rule | str, ...] = ()
    # For `verify`: extra registries in the `packages` preset.
    trial_registries: tuple[str, ...] = ()
    members: dict[str, Settings] = {}  # The settings of each further repository, by its path.

    def changed_to(self, settings: Settings) -> LoadedSettings:
        """A copy with other settings, for a sandbox that Sandgate starts for its own purposes.

        The project and its devcontainer.json are kept, so that the image and tools stay the same.
        """
        return structs.replace(
            self,
            settings=settings,
            layer={},
            warnings=(),
            own={},
            is_untrusted=False,
            has_untrusted_devcontainer=False,
        )

    def is_own(self, key: Key) -> bool:
        """Whether the user's own file gave this setting its value."""
        return key in self.own and self.own[key] == self.layer.get(key)

    @property
    def has_untrusted_memory_limit(self) -> bool:
        """Whether an untrusted project file has set the memory limit below the default."""
        key = ("limits", "memory")
        is_from_project = self.is_untrusted and key in self.layer and key not in self.own
        return is_from_project and self.layer[key].value < MEMORY
