"""`shell-init`: print aliases, the `sgcd` function, and typer's completion scripts for a shell."""

from __future__ import annotations

from typing import Annotated, Literal

import typer
from typer.completion import get_completion_script  # type: ignore[attr-defined]

from sandgate.cli.catalogue import COMPLETION_VARIABLE, SHORTCUTS
from sandgate.cli.options import context
from sandgate.operations.settings import agent_names

_SGCD_FUNCTION = 'sgcd() { local to; to=$(sandgate path --other "$@") && cd "$to"; }'
# What goes before typer's scripts, and what goes after. `sgcd` completes as `sandgate path` does.
_BEFORE = {
    "bash": _SGCD_FUNCTION,
    "zsh": _SGCD_FUNCTION
    + "\n(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i; }",
    "fish": "function sgcd; set -l to (sandgate path --other $argv); and cd $to; end",
}
_AFTER = {
    "bash": """\
_sgcd() {
  COMP_WORDS=(sandgate path "${COMP_WORDS[@]:1}") COMP_CWORD=$((COMP_CWORD + 1))
  _sandgate_completion sandgate
}
complete -F _sgcd sgcd""",
    "zsh": """\
_sgcd() { words=(sandgate path "${(@)words[2,-1]}"); (( CURRENT++ )); _sandgate_completion; }
compdef _sgcd sgcd""",
    "fish": """\
complete -c sgcd -w 'sandgate path'
complete -c sandgate -n '__fish_seen_subcommand_from cp init diff' -F""",
}


def shell_init_command(
    shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(help="bash, zsh or fish.")],
) -> None:
    """Print an alias per agent, `sgcd` to jump between the two clones, and completion.

    \b
    Examples:
      eval "$(sandgate shell-init bash)"    in ~/.bashrc; zsh likewise
      sandgate shell-init fish | source     in config.fish
    """
    for name in agent_names(context(), None):
        print(f"alias s{name}='agent-start {name}'")
    print(_BEFORE[shell])
    for program in ("sandgate", *SHORTCUTS):
        print(
            get_completion_script(prog_name=program, complete_var=COMPLETION_VARIABLE, shell=shell)
        )
    print(_AFTER[shell])
