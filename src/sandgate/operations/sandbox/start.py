"""Starts an agent: the main job."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from sandgate.agents import registry
from sandgate.agents.base import Agent
from sandgate.config.addresses import Forward, Rule
from sandgate.config.load import Loaded
from sandgate.config.schema import Settings, Source
from sandgate.container_paths import PROGRAMS
from sandgate.credentials import keys
from sandgate.gateway.policy import rules
from sandgate.launcher import entry, terminal
from sandgate.launcher.catch_up import catch_up
from sandgate.launcher.place import Place
from sandgate.launcher.session import Session
from sandgate.operations.context import Context
from sandgate.operations.sandbox import arrival
from sandgate.operations.workspaces.locate import find_or_make
from sandgate.protocol.control import BeginRun
from sandgate.protocol.runs import AgentRun
from sandgate.text import variable_name
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.sync.shared import status_paths


class Choice(Struct, frozen=True):
    """Which agent is to run, and where."""

    ws: Workspace
    loaded: Loaded
    agent: Agent


class Task(Struct, frozen=True, kw_only=True):
    prompt: str | None  # None gives the agent its own screen.
    extra: Sequence[str] = ()  # Arguments for the agent.
    ask: bool = False  # Keep its permission prompts.
    detach: bool = False
    here: bool | None = None
    stdout: int = 1  # The descriptor that gets its output.


class ExportedKey(Struct, frozen=True):
    name: str
    variable: str


class Surroundings(Struct, frozen=True, kw_only=True):
    """What the agent is about to be given."""

    settings: Settings
    allowed: list[Rule]  # Beyond the presets.
    keys: list[str]
    forwards: list[Forward]
    published: dict[str, int]
    left_behind: list[str]  # The original's uncommitted files.
    tools: list[str]
    folder: str  # Where it starts, from the root.


def choose(context: Context, agent: str | None, workspace: str | None) -> Choice:
    loaded = context.settings()
    found = registry.get(loaded.settings, agent)
    return Choice(find_or_make(context, workspace), loaded, found)


def exported_key(choice: Choice) -> ExportedKey | None:
    """A key in the user's variables that the agent could use, if it has no named one."""
    if keys.named(choice.ws.home, choice.loaded.settings).keys() & set(choice.agent.keys):
        return None
    for name in choice.agent.keys:
        variable = variable_name(name, "API_KEY")
        if name in keys.BUILT_IN and os.environ.get(variable):
            return ExportedKey(name, variable)
    return None


def broker(context: Context, key: ExportedKey) -> None:
    keys.add(context.home, key.name, Source(from_env=key.variable), {})


def _surroundings(session: Session, loaded: Loaded, original: Original) -> Surroundings:
    network = rules.gather(session.ws, loaded, (), ())
    allowing = [entry for entry in network.policy.entries if entry.action == "allow"]
    named = keys.named(session.ws.home, loaded.settings)
    return Surroundings(
        settings=loaded.settings,
        allowed=[entry.rule for entry in allowing if not entry.source.startswith("preset")],
        keys=[name for name, key in named.items() if not key.revoked],
        forwards=list(network.forwards.values()),
        published=session.info.published,
        left_behind=status_paths(original.git),
        tools=session.info.tools,
        folder=session.folder,
    )


def start(
    context: Context, choice: Choice, task: Task, announce: Callable[[Surroundings], None]
) -> AgentRun | None:
    """Returns the finished run, or None for a detached agent, which goes on."""
    agent, interactive = choice.agent, task.prompt is None
    argv, original = agent.argv(task.prompt, task.extra, ask=task.ask), Original.of(choice.ws)
    place, reporter = Place.of(choice.ws, context.folder, task.here), context.reporter
    with entry.enter(choice.ws, reporter, agent.name, loaded=choice.loaded, place=place) as session:
        catch_up(session, reporter)
        arrival.check_folder(context, session)
        if not session.folder:
            arrival.check_tools(context, session)
        if place.below and task.here is None and not session.folder:
            reporter.note(
                f"{agent.name} starts at the project's root; --here starts it in {place.below}"
            )
        announce(_surroundings(session, choice.loaded, original))
        head = clone_git(session.ws).resolve("HEAD")
        if task.detach:
            screen = ["sh", f"{PROGRAMS}/detached.sh"] if interactive else []
            session.ask(BeginRun(agent.name, head, interactive, [*screen, *argv], session.folder))
            session.leave()
            return None
        started = time.time()
        session.ask(BeginRun(agent.name, head, interactive))
        code = terminal.run(session, argv, headless=not interactive, stdout=task.stdout)
        outcome = session.leave(code)
    return AgentRun(
        **structs.asdict(outcome),
        agent=agent.name,
        head=head,
        interactive=interactive,
        detached=False,
        container=session.info.container,
        started=started,
        finished=time.time(),
        exit_code=code,
    )
