"""The inputs of one image build. The tag is their digest, so changed inputs get a new tag."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

from msgspec import Struct

BASE_REPOSITORY = "sandgate-base"
PROJECT_REPOSITORY = "sandgate"
DRAFT_REPOSITORY = "sandgate-draft"  # For a build that is under way.
REPOSITORIES = (BASE_REPOSITORY, PROJECT_REPOSITORY, DRAFT_REPOSITORY)


class Layer(Struct, frozen=True):
    repository: str
    files: Mapping[str, bytes]  # The build's context.
    arguments: Mapping[str, str]
    downloads: bool = True
    # The names of the arguments that hold the address of a server which the build connects to.
    addresses: tuple[str, ...] = ()
    executables: tuple[str, ...] = ()  # The names in `files` that must be executable.
    dockerfile: str = "Dockerfile"
    target: str | None = None  # The stage to stop at.
    parents: tuple[str, ...] = ()  # Images that this layer is built on, which may need a pull.
    needs_buildkit: bool = False  # The Dockerfile may use what the classic builder lacks.

    @property
    def fingerprint(self) -> str:
        inputs = (sorted(self.arguments.items()), self.executables, self.dockerfile, self.target)
        found = hashlib.sha256(repr(inputs).encode())
        for name, content in sorted(self.files.items()):
            found.update(repr((name, len(content))).encode() + content)
        return found.hexdigest()

    @property
    def tag(self) -> str:
        return f"{self.repository}:{self.fingerprint[:16]}"
