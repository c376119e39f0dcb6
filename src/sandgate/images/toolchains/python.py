"""Python, in another version than the image's own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from sandgate.images.toolchains.base import Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder
from sandgate.images.toolchains.versions import VersionRange


class Python(Toolchain):
    name = "python"
    aliases = ("python3",)
    program = "python3"

    packages = ("python", "pip")
    commands = ("bin/python*", "bin/pip*", "bin/pydoc*")
    default_versions = VersionRange.series((3, 13))

    caches = (".cache/pip", ".cache/uv", ".cache/pypoetry/cache", ".cache/pypoetry/artifacts")

    def detect(self, folder: ProjectFolder) -> Iterator[ToolRequest]:
        if folder.has(".python-version"):
            yield self.request_for(".python-version", folder.line(".python-version"))
        for keys in (("project", "requires-python"), ("tool", "poetry", "dependencies", "python")):
            allowed = folder.toml("pyproject.toml", *keys)
            if allowed:
                yield self.request_for_range("pyproject.toml", allowed)

    def to_install(
        self, spans: Sequence[VersionRange], others: Mapping[str, Sequence[VersionRange]]
    ) -> VersionRange:
        """Takes the oldest Python that the project allows, since that has the most wheels."""
        span = super().to_install(spans, others)
        return self.default_versions if span.least == (3,) else span.first_series(2)


TOOLS = [Python()]
