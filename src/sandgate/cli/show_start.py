"""The banner that says what an agent is about to be given."""

from __future__ import annotations

from sandgate.base.paths import abbreviated
from sandgate.base.text import count, printable, some
from sandgate.cli import output
from sandgate.cli.output import say
from sandgate.operations.running.start import Choice, Surroundings


def _files(paths: list[str]) -> str:
    return f"{count(len(paths), 'uncommitted file')}: {some(paths)}" if paths else ""


def announce(choice: Choice, given: Surroundings, *, on_terminal: bool) -> None:
    settings = given.settings
    presets = {
        "agent": f"{choice.agent.name}'s own hosts",
        "packages": "package registries",
        "github": "GitHub",
        "open": "the whole public internet",
    }
    read_only = [name for name in presets if name in settings.network.read_only]
    reach = [presets[name] for name in settings.network.presets if name not in read_only]
    reach += [*(f"{presets[name]} (read-only)" for name in read_only), *given.allowed]
    mounts = [
        abbreviated(mount.source) + (" (writable)" if mount.writable else "")
        for mount in settings.mounts
    ]
    published = [f"{inner} at localhost:{outer}" for inner, outer in given.published.items()]
    rows = [
        ("Base", printable(choice.ws.base)),
        ("Clone", abbreviated(choice.ws.clone)),
        ("Folder", printable(given.folder)),
        ("Tools", printable(", ".join(given.tools))),
        ("Network", some(reach, 8) or ("only what its keys are for" if given.keys else "none")),
        ("Keys", f"{some(given.keys)} (added outside the sandbox)" if given.keys else ""),
        ("Forwards", some([f"{forward.host}:{forward.port}" for forward in given.forwards])),
        ("Services", some(list(settings.services))),
        ("Docker", "an engine of its own" * settings.containers.enabled),
        ("Mounts", some(mounts)),
        ("Published", some(published)),
        ("Brought", _files(given.brought)),
        ("Left behind", _files(given.left_behind)),
        ("To leave", "Ctrl-] keeps it running, as does closing the terminal" * on_terminal),
    ]
    output.fields(rows, say)
