"""`start`: makes sure that the agent and its workspace are ready, and runs the agent."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct, structs

from sandgate.agents.base import Agent, Model
from sandgate.base import system
from sandgate.base.errors import PolicyRefusal, SandgateError
from sandgate.base.paths import project_settings
from sandgate.base.text import first_line, printable
from sandgate.config.addresses import Forward
from sandgate.config.policy import holding
from sandgate.config.schema import Settings
from sandgate.gateway.credentials import keys, sources
from sandgate.gateway.policy import rules
from sandgate.operations.context import Context
from sandgate.operations.running import commands
from sandgate.operations.running.choosing import ChosenAgent, settle_model
from sandgate.operations.running.runs import on_terminal
from sandgate.sandbox.client import entry, locking
from sandgate.sandbox.client.session import Session
from sandgate.sandbox.place import Place
from sandgate.sandbox.protocol import frames
from sandgate.sandbox.protocol.agenda import Until
from sandgate.sandbox.protocol.control import BeginRun, Purpose
from sandgate.sandbox.protocol.runs import AgentRun
from sandgate.services import inner_engine
from sandgate.workspace import hidden, secret_files
from sandgate.workspace.checkpoints import notice
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.lifecycle import members
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.settings import settings_for
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer import pull, uncommitted


class Turn(Struct, frozen=True):
    """What sets a prompt from the agenda apart from a new task."""

    prompt_id: str
    summary: str
    follows_on: bool  # The turn before it has only just ended, and `wait` sums the two up as one.


class Task(Struct, frozen=True, kw_only=True):
    prompt: str | None  # None starts the agent interactively.
    extra: Sequence[str] = ()  # Arguments for the agent.
    ask: bool = False  # Keep the agent's permission prompts.
    detach: bool = False
    here: bool | None = None
    stdout: int = 1  # The descriptor that gets the agent's output.
    # The user's uncommitted changes to bring along, by the slug of their repository's workspace.
    changes: dict[str, uncommitted.Changes] = {}
    until: Until | None = None
    timeout: int | None = None
    turn: Turn | None = None
    in_editor: bool = False  # The agent is to speak the Agent Client Protocol.

    @property
    def is_unattended(self) -> bool:
        """Whether nobody may be there to read a warning."""
        return self.prompt is not None or self.detach

    @property
    def summary(self) -> str:
        return self.turn.summary if self.turn else first_line(self.prompt or "")


class StartSummary(Struct, frozen=True, kw_only=True):
    """What the agent is about to be given."""

    settings: Settings
    allowed: list[str]  # The hosts that are allowed in addition to the presets.
    keys: list[str]
    model: Model
    forwards: list[Forward]
    published: dict[str, int]
    # The original's uncommitted files: those that the agent gets, and those that it does not.
    brought: list[str]
    left_behind: list[str]
    members: list[Workspace]
    tools: list[str]
    missing_tools: list[str]
    folder: str  # Where the agent starts, relative to the project's root.


def ask_about_hidden(context: Context, ws: Workspace) -> None:
    """Ask whether the hidden files are only fixtures, unless the user has said so or not.

    The next pull brings such files. The history comes back now, if nothing has run here yet.
    """
    history = TransferHistory.load(ws)
    paths = secret_files.hidden_by_default(ws, hidden.paths(history), history.hiding)
    answers = secret_files.ask_about(ws, paths, context.reporter) if paths else {}
    if any(map(answers.get, paths)) and ws.paths.untouched.exists():
        from sandgate.operations.workspaces.recreate import recreate  # It is slow to load.

        recreate(context, ws.read_lead(), discard_work=False)


def take_uncommitted(context: Context, choice: ChosenAgent) -> dict[str, uncommitted.Changes]:
    taken = {
        each.slug: uncommitted.take(each, settings_for(each).settings.hide, context.reporter)
        for each in choice.ws.repositories()
    }
    return {slug: changes for slug, changes in taken.items() if changes}


def _surroundings(session: Session, choice: ChosenAgent, model: Model, task: Task) -> StartSummary:
    loaded = choice.loaded
    network = rules.gather(session.ws, loaded, (), ())
    allowing = [entry for entry in network.policy.entries if entry.action == "allow"]
    named = keys.for_sandbox(session.ws, choice.settings)
    brought, left_behind = list[str](), list[str]()
    for each in session.ws.repositories():
        edits = task.changes[each.slug].edits if each.slug in task.changes else []
        left = {*Original.of(each).uncommitted()} - {*edits, project_settings(each.original).name}
        brought += (each.prefix + path for path in edits)
        left_behind += (each.prefix + path for path in sorted(left))
    return StartSummary(
        settings=loaded.settings,
        allowed=[
            f"{entry.rule}{(' (read-only)' if entry.read_only else '')}"
            for entry in allowing
            if not entry.source.startswith("preset")
        ],
        keys=[name for name, key in named.items() if not key.revoked],
        model=model,
        forwards=list(network.forwards.values()),
        published=session.info.published,
        brought=brought,
        left_behind=left_behind,
        members=session.ws.read_members(),
        tools=session.info.tools,
        missing_tools=session.info.missing_tools,
        folder=session.folder,
    )


def place_of(context: Context, choice: ChosenAgent, task: Task) -> Place:
    """Where the agent starts.

    A resumed agent starts where it ran before, since agents keep their conversations by folder.
    """
    if choice.resumed and task.here is None:
        return Place(choice.resumed.folder, here=True)
    return Place.of(choice.ws, context.folder, task.here)


def _prepare_sandbox(context: Context, session: Session, task: Task) -> None:
    if session.info.unmet and session.info.policies:
        raise PolicyRefusal(
            session.info.unmet[0],
            f"under the policy {session.info.policies[0]}, no agent starts before that",
        )
    for each in session.ws.repositories():
        if not session.info.commands:
            pull.catch_up(each, locking.locked(each), context.reporter)
        if each.slug in task.changes:
            with locking.locked(each, context.reporter) as running:
                if not running:
                    raise frames.sandbox_ended()
                uncommitted.give(sync(each, running), task.changes[each.slug])
    commands.check_folder(context, session)
    if not session.folder:
        commands.check_tools(context, session)


def _why_spending_is_uncounted(
    context: Context, settings: Settings, agent: Agent, model: Model
) -> str:
    """Why a limit on spending cannot be enforced for this agent. Empty if there is no problem."""
    limits, named = settings.limits, keys.all_keys(context.home, settings)
    has_another_way = agent.keys or agent.hosts or agent.login
    is_counted = model.key if has_another_way else any(key.meter for key in named.values())
    if is_counted or not (limits.spend or limits.tokens):
        return ""
    return (
        f"limits.{'spend' if limits.spend else 'tokens'} cannot hold for {agent.name}, which has"
        " no brokered key: calls with a subscription login are not counted"
    )


def _require_counted_spending(
    context: Context, choice: ChosenAgent, task: Task, model: Model
) -> None:
    problem = _why_spending_is_uncounted(context, choice.loaded.settings, choice.agent, model)
    for ceiling in choice.loaded.settings.ceilings if problem else ():
        if ceiling.values.limits.spend or ceiling.values.limits.tokens:
            raise PolicyRefusal(
                f"the policy {ceiling.path} limits spending, but {problem}",
                "name a key with `sandgate secret add`",
            )
    if problem and task.is_unattended:
        raise SandgateError(problem, "name a key with `sandgate secret add`, or remove the limit")
    if problem:
        context.reporter.warn(problem)


def _require_sandbox_as_configured(session: Session) -> None:
    """Refuse to start an unattended agent if a restriction does not hold or its set-up has failed.

    Nobody would be there to read a warning.
    """
    ws = session.ws
    if session.info.unmet:
        raise SandgateError(session.info.unmet[0], "the agent was not started")
    if not session.has_run_setup and session.failed_step:
        session.run_setup(Purpose.WORK)
    if session.failed_step:
        raise SandgateError(
            f"`{session.failed_step}` failed, so the agent was not started",
            f"repair it, or look for the cause in `sandgate shell{ws.flag}`",
        )


def _warn_if_unable_to_notify(context: Context, settings: Settings) -> None:
    """Check the `notify` command now. When the agent ends, nobody may be there to see it fail."""
    if settings.notify is True and system.is_mac() and context.is_first_time("notifications"):
        context.reporter.note(
            "macOS shows Sandgate's notifications once you allow Script Editor's, in System Settings"
        )
    if not isinstance(settings.notify, bool) and settings.notify:
        try:
            sources.check_command(settings.notify, sources.agent_writable(context.home, settings))
        except SandgateError as error:
            context.reporter.warn(f"cannot notify you: {error.summary}")


def _mention_containers(context: Context, choice: ChosenAgent, model: Model, below: str) -> None:
    original, settings = choice.ws.original, choice.loaded.settings
    if settings.containers.enabled:
        if choice.agent.login and not model.key and context.is_first_time("login apart"):
            context.reporter.note("with `containers.enabled`, an agent needs to log in once more")
        return
    signs = (inner_engine.why_needed(folder, settings) for folder in (original, original / below))
    sign = next(filter(None, signs), "")
    if sign and context.is_first_time(f"containers {original}"):
        context.reporter.note(
            f"this project {printable(sign)}; for Docker inside, add `containers: {{enabled: true}}`"
            " to .sandgate.yaml and run `sandgate trust`"
        )


def _rewind_news(choice: ChosenAgent, task: Task) -> str:
    """An agent with hooks learns of a rewind through them. Any other is told in its prompt."""
    return notice.read(choice.ws.paths) if task.prompt and not choice.agent.has_hooks else ""


def _options_for(agent: Agent, model: Model, task: Task) -> list[str]:
    """A model among the agent's own arguments wins, and most agents refuse to be given two."""
    has_own = any(word.partition("=")[0] in ("-m", "--model") for word in task.extra)
    return agent.model_options(structs.replace(model, name="") if has_own else model)


def _model_to_store(choice: ChosenAgent, model: Model) -> str:
    """The flag's model, or the one that a local server has named."""
    return model.name if model.kind == "local" and not choice.settings.model else choice.model


class Begun(Struct, frozen=True):
    """A run that is on record. Unless it is detached, its command has yet to be started."""

    session: Session
    run: AgentRun
    argv: list[str]


@contextmanager
def begun(
    context: Context,
    choice: ChosenAgent,
    task: Task,
    announce: Callable[[StartSummary], None],
    *,
    in_background: bool = False,
) -> Iterator[Begun]:
    """Make the sandbox ready for the agent, and record its run. `announce` is called before that."""
    agent, interactive = choice.agent, task.prompt is None
    news = _rewind_news(choice, task)
    prompt = f"{task.prompt}\n\n# {news}" if news else task.prompt
    model = settle_model(context, choice)
    extra = [*_options_for(agent, model, task), *task.extra]
    extra = [*agent.attended_in(choice.ws.inside), *extra] if task.ask else extra
    resumes = bool(choice.resumed and (not task.turn or choice.resumed.has_conversation))
    if task.in_editor:
        argv, purpose = agent.acp_argv(extra, ask=task.ask), Purpose.EDITOR
    else:
        argv, purpose = agent.argv(prompt, extra, ask=task.ask, resume=resumes), Purpose.WORK
    place, reporter = place_of(context, choice, task), context.reporter
    _require_counted_spending(context, choice, task, model)
    # A start of the sandbox checks these two as well, but this agent may join one that is running.
    holding.require_matching(choice.loaded.settings)
    members.require_all_named(choice.ws, choice.loaded.settings)
    with entry.enter(choice.ws, reporter, purpose, agent=agent.name, place=place) as session:
        _prepare_sandbox(context, session, task)
        if task.is_unattended:
            _require_sandbox_as_configured(session)
        if place.below and task.here is None and not session.folder:
            reporter.note(
                f"{agent.name} starts at the project's root; --here starts it in {place.below}"
            )
        _mention_containers(context, choice, model, session.folder)
        _warn_if_unable_to_notify(context, choice.loaded.settings)
        announce(_surroundings(session, choice, model, task))
        request = BeginRun(
            agent=agent.name,
            head=clone_git(session.ws).resolve("HEAD"),
            member_heads={m.slug: clone_git(m).resolve("HEAD") for m in session.ws.read_members()},
            interactive=interactive,
            in_editor=task.in_editor,
            detached_argv=argv if task.detach else None,
            folder=session.folder,
            task=task.summary,
            keeps_output=in_background,
            has_hooks=agent.has_hooks,
            extra=list(task.extra),
            ask=task.ask,
            provider=choice.provider,
            model=_model_to_store(choice, model),
            model_key=model.key.name if model.key else "",
            is_new_conversation=not resumes,
            prompt_id=task.turn.prompt_id if task.turn else "",
            follows_on=bool(task.turn and task.turn.follows_on),
            timeout=task.timeout,
        )
        session.ask(request)
        if news:
            notice.clear(choice.ws.paths)
        yield Begun(session, request.as_run(session.info.container), argv)


def start(
    context: Context,
    choice: ChosenAgent,
    task: Task,
    announce: Callable[[StartSummary], None],
    *,
    in_background: bool = False,
) -> AgentRun | None:
    """Run the agent for one turn, or interactively. `announce` is called just before it starts.

    Returns the finished run, or None if the agent is still running without a terminal.
    """
    with begun(context, choice, task, announce, in_background=in_background) as it:
        if task.detach:
            it.session.leave()
            return None
        return on_terminal(it.session, it.run, it.argv, task.stdout)
