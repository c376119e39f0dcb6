"""shell-init, and the completer that its scripts call."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Literal

import typer

from sandgate.cli import context
from sandgate.cli.catalogue import MODULES
from sandgate.config.load import load
from sandgate.errors import SandgateError
from sandgate.home import Home
from sandgate.sandbox import agents
from sandgate.workspace import model

_PROGRAMS = "sandgate agent-start agent-pull agent-push"
_SHELLS = ("bash", "zsh", "fish")
_JUMP = 'sgcd() { local to; to=$(sandgate path --other "$@") && cd "$to"; }\n'
_SCRIPTS = {
    "bash": _JUMP
    + f"""\
_sandgate() {{
  local IFS=$'\\n'
  COMPREPLY=($(sandgate __complete "${{COMP_WORDS[@]:0:COMP_CWORD}}" "${{COMP_WORDS[COMP_CWORD]}}"))
}}
complete -o default -F _sandgate {_PROGRAMS} sgcd
""",
    "zsh": _JUMP
    + f"""\
_sandgate() {{
  local -a found
  found=(${{(f)"$(sandgate __complete "${{(@)words[1,CURRENT]}}")"}})
  if (( $#found )); then compadd -- $found; else _files; fi
}}
(( $+functions[compdef] )) || {{ autoload -Uz compinit && compinit -i; }}
compdef _sandgate {_PROGRAMS} sgcd
""",
    "fish": f"""\
function sgcd; set -l to (sandgate path --other $argv); and cd $to; end
function __sandgate; set -l word (commandline -ct); sandgate __complete (commandline -opc) "$word"; end
for program in {_PROGRAMS} sgcd
    complete -c $program -f -a '(__sandgate)'
end
complete -c sandgate -n '__fish_seen_subcommand_from cp init diff' -F
""",
}


def _agent_names(*, project: bool) -> list[str]:
    with suppress(SandgateError):
        return list(
            agents.known(load(Home.find(), context.project() if project else None).settings)
        )
    return list(agents.BUILT_IN)


def shell_init_command(shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument()]) -> None:
    """Print an alias per agent, `sgcd` to jump between the two clones, and completion.

    \b
    Examples:
      eval "$(sandgate shell-init bash)"    in ~/.bashrc; zsh likewise
      sandgate shell-init fish | source     in config.fish
    """
    for name in _agent_names(project=False):
        print(f"alias s{name}='agent-start {name}'")
    print(_SCRIPTS[shell], end="")


def _candidates(words: list[str], partial: str) -> Iterable[str]:
    from sandgate.cli.main import command_named

    if words[-1:] in (["-w"], ["--workspace"]):
        return (ws.name for ws in model.locate(Home.find(), context.here())[0])
    if not words:
        return MODULES
    if words[0] not in MODULES or "--" in words:
        return ()
    command = command_named(words[0])
    if inner := getattr(command, "commands", None):
        if not words[1:] or words[1] not in inner:
            return list(inner)
        command = inner[words[1]]
    if partial.startswith("-"):
        return [flag for option in command.params for flag in option.opts if flag[0] == "-"]
    if words[0] in ("start", "up", "login", "logout", "import"):
        return _agent_names(project=True)
    return _SHELLS if words[0] == "shell-init" else ()


def complete(words: list[str]) -> int:
    """`words` is the command line up to the cursor; its last word may be empty."""
    program, *before, partial = words if len(words) > 1 else ["sandgate", ""]
    name = program.rpartition("/")[2].removeprefix("agent-").replace("sgcd", "path")
    with suppress(SandgateError):
        for candidate in _candidates(before if name == "sandgate" else [name, *before], partial):
            if candidate.startswith(partial):
                print(candidate)
    return 0
