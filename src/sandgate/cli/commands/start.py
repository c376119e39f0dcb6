"""`start`: run an agent in the sandbox. This is Sandgate's main command."""

from __future__ import annotations

from typing import Annotated

import typer
from msgspec import structs

from sandgate.base.errors import UsageError, parse_argument
from sandgate.base.units import parse_duration
from sandgate.cli import joining, output, start_questions
from sandgate.cli.check_options import RoundsOption, TestsOption, UntilOption, parse_until
from sandgate.cli.model_options import MODEL_HELP, PROVIDER_HELP, parse_choice
from sandgate.cli.options import AsJson, Here, OptionalAgent, WorkspaceOption, context, not_empty
from sandgate.cli.output import console, say
from sandgate.cli.show_run import exit_after_agent
from sandgate.cli.show_start import announce
from sandgate.operations.commits import base
from sandgate.operations.context import Context
from sandgate.operations.running import background, choosing, runs, start, tasks
from sandgate.operations.running.choosing import ChosenAgent
from sandgate.operations.running.start import Task
from sandgate.sandbox.client import terminal
from sandgate.workspace.model import naming


def _settle_base_branch(
    caller: Context, choice: ChosenAgent, branch: str | None, *, yes: bool
) -> ChosenAgent:
    for member in choice.ws.read_members():
        with naming(member):
            if own := start_questions.offer_branch(
                caller, member, is_new_task=not choice.resumed, yes=yes
            ):
                base.follow(caller, member, own)
    branch = branch or start_questions.offer_branch(
        caller, choice.ws, is_new_task=not choice.resumed, yes=yes
    )
    return structs.replace(choice, ws=base.follow(caller, choice.ws, branch)) if branch else choice


def _with_uncommitted(caller: Context, choice: ChosenAgent, task: Task) -> Task:
    changes = start.take_uncommitted(caller, choice)
    if not changes:
        console.note("the original has no uncommitted change that may enter the sandbox")
    return structs.replace(task, changes=changes)


def _run(caller: Context, choice: ChosenAgent, task: Task, *, no_wait: bool, as_json: bool) -> None:
    ws, agent = choice.ws, choice.agent.name
    if no_wait:
        background.begin(caller, choice, task)
    else:
        on_terminal = task.prompt is None and not task.detach and terminal.interactive()
        run = tasks.run(
            caller, choice, task, lambda given: announce(choice, given, on_terminal=on_terminal)
        )
        if not task.detach:
            exit_after_agent(ws, agent, run, as_json=as_json)
    state = f"is starting in the background, on {ws.base}" if no_wait else "is running"
    commands = (f"`sandgate {word}{ws.flag}`" for word in ("attach", "logs", "wait", "stop"))
    say(f"{agent} {state}. Next: {', '.join(commands)}.")
    if as_json:
        output.show_json({"workspace": ws.name, "agent": agent, "path": ws.clone})


def start_command(
    ctx: typer.Context,
    name: OptionalAgent = None,
    prompt: Annotated[
        str | None, typer.Option("-p", "--prompt", help="Run headless on this prompt.")
    ] = None,
    detach: Annotated[bool, typer.Option("-d", "--detach", help="Return once it runs.")] = False,
    no_wait: Annotated[
        bool, typer.Option("--no-wait", help="With --detach: return at once, before any set-up.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("-c", "--continue", help="Resume the last agent and its conversation.")
    ] = False,
    branch: Annotated[
        str | None, typer.Option(help="Make this the base branch first.", callback=not_empty)
    ] = None,
    with_uncommitted: Annotated[
        bool, typer.Option("--with-uncommitted", help="Bring your uncommitted changes along.")
    ] = False,
    ask: Annotated[
        bool, typer.Option("--ask", help="Keep the agent's permission prompts.")
    ] = False,
    provider: Annotated[str | None, typer.Option(metavar="NAME", help=PROVIDER_HELP)] = None,
    model: Annotated[str | None, typer.Option("--model", metavar="MODEL", help=MODEL_HELP)] = None,
    until: UntilOption = None,
    rounds: RoundsOption = None,
    tests: TestsOption = None,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="End the agent after this long, such as 30m; exit 124."),
    ] = None,
    here: Here = None,
    workspace: WorkspaceOption = None,
    yes: Annotated[
        bool,
        typer.Option(
            "-y",
            "--yes",
            help="Follow your branch, attach and broker a key unasked. Trust nothing.",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run an agent in the sandbox. Arguments after -- go to the agent.

    \b
    Examples:
      agent-start claude
      agent-start --continue
      agent-start claude --provider bedrock --model opus
      agent-start -w fix-login codex -p "Fix the login test" --detach
      agent-start claude -p "Fix the login test" --until "npm test"
    """
    if no_wait and not detach:
        raise UsageError("--no-wait is for a detached agent", "add --detach")
    if tests and not until:
        raise UsageError("--tests has no check to apply to", "add --until CMD")
    goal = parse_until(until, rounds, tests, prompt)
    seconds = None if timeout is None else parse_argument(parse_duration, timeout)
    provider, model = parse_choice(provider, model)
    caller = joining.offer(context(), yes=yes)
    start_questions.offer_trust(caller, yes=yes)
    choice = choosing.choose(
        caller, name, workspace, branch, resume=resume, provider=provider, model=model
    )
    ws, wants_screen = choice.ws, prompt is None and not detach and not ctx.obj
    live_run = runs.live(ws)
    if live_run and prompt is None and not detach:
        is_same = wants_screen and (not name or live_run.agent == choice.agent.name)
        may_attach = is_same and not (branch or with_uncommitted or provider or model or seconds)
        if start_questions.offer_attach(ws, live_run, may_attach=may_attach, yes=yes):
            exit_after_agent(ws, live_run.agent, runs.attach(caller, ws), as_json=as_json)
    if wants_screen and not terminal.interactive():
        raise UsageError(
            f"{choice.agent.name}'s screen needs a terminal", "pass -p PROMPT, or --detach"
        )
    if detach or prompt is not None or not live_run:
        runs.refuse_if_busy(ws)
    choice = _settle_base_branch(caller, choice, branch, yes=yes)
    choice = start_questions.offer_fixtures(caller, choice)
    start_questions.offer_key(caller, choice, yes=yes)
    task = Task(
        prompt=prompt,
        extra=ctx.obj,
        ask=ask,
        detach=detach,
        here=here,
        stdout=2 if as_json else 1,
        until=goal,
        timeout=seconds,
    )
    task = _with_uncommitted(caller, choice, task) if with_uncommitted else task
    _run(caller, choice, task, no_wait=no_wait, as_json=as_json)
