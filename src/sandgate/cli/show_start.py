"""The summary of what an agent is about to be given."""

from __future__ import annotations

from sandgate.agents.base import Model
from sandgate.base.paths import abbreviated
from sandgate.base.text import count, list_briefly, printable
from sandgate.cli import output
from sandgate.cli.output import say
from sandgate.config.schema import PRESET_HOSTS
from sandgate.operations.running.choosing import ChosenAgent
from sandgate.operations.running.start import StartSummary


def _uncommitted_summary(paths: list[str]) -> str:
    return f"{count(len(paths), 'uncommitted file')}: {list_briefly(paths)}" if paths else ""


def _model_summary(model: Model) -> str:
    if not model.key:
        return model.name
    return f"{model.name or 'its default'}, through {model.key.name}"


def _rows(choice: ChosenAgent, given: StartSummary) -> list[tuple[str, str]]:
    settings = given.settings
    presets = {name: text.format(agent=choice.agent.name) for name, text in PRESET_HOSTS.items()}
    read_only = [name for name in presets if name in settings.network.read_only]
    reach = [presets[name] for name in settings.network.presets if name not in read_only]
    reach += [*(f"{presets[name]} (read-only)" for name in read_only), *given.allowed]
    mounts = [
        abbreviated(mount.source) + (" (writable)" if mount.writable else "")
        for mount in settings.mounts
    ]
    published = [f"{inner} at localhost:{outer}" for inner, outer in given.published.items()]
    return [
        ("Base", printable(choice.ws.base)),
        ("Clone", abbreviated(choice.ws.clone)),
        (
            "With",
            "\n".join(
                f"{m.prefix[:-1]} on {printable(m.base)}, in {abbreviated(m.clone)}"
                for m in given.members
            ),
        ),
        ("Folder", printable(given.folder)),
        ("Tools", printable(", ".join(given.tools))),
        ("Missing", list_briefly(given.missing_tools, 30)),
        (
            "Network",
            list_briefly(reach, 8) or ("only what its keys are for" if given.keys else "none"),
        ),
        ("Model", _model_summary(given.model)),
        ("Keys", f"{list_briefly(given.keys)} (added outside the sandbox)" if given.keys else ""),
        (
            "Forwards",
            list_briefly([f"{forward.host}:{forward.port}" for forward in given.forwards]),
        ),
        (
            "Host MCP",
            list_briefly([name for name, each in settings.mcp.items() if each.is_on_host]),
        ),
        ("Services", list_briefly(list(settings.services))),
        ("Docker", ("an engine of its own" if settings.containers.enabled else "")),
        ("Mounts", list_briefly(mounts)),
        ("Published", list_briefly(published)),
        ("Policy", list_briefly([str(ceiling.path) for ceiling in settings.ceilings])),
        ("Brought", _uncommitted_summary(given.brought)),
        ("Left behind", _uncommitted_summary(given.left_behind)),
    ]


def announce(choice: ChosenAgent, given: StartSummary, *, on_terminal: bool) -> None:
    to_leave = "Ctrl-] keeps it running, as does closing the terminal" if on_terminal else ""
    output.fields([*_rows(choice, given), ("To leave", to_leave)], say)


def as_text(choice: ChosenAgent, given: StartSummary) -> str:
    lines: list[str] = []
    output.fields(_rows(choice, given), lambda text, label, style: lines.append(label + text))
    return "\n".join(lines)
