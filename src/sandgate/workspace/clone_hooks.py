"""The git hooks that keep the clone safe while the user runs their own git commands in it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence

from sandgate.workspace.model import Workspace

# This script sets the skip-worktree bit on every gitlink in the index, as `index.guard` does. Its
# own change to the index fires the hook again, and that second run finds nothing to do.
_GUARD_GITLINKS = r"""#!/bin/sh
export LC_ALL=C
git ls-files -z -s -t | tr '\n\0' '\1\n' | grep -a '^H 160000 ' | cut -f 2- |
  tr '\n\1' '\0\n' | git update-index -z --skip-worktree --stdin
"""
# Unsafe files are kept out of the clone by a sparse checkout. Git still writes such a file if it
# has a conflict or if a command names it, so this script removes the file again.
_WITHHOLD = r"""
export GIT_LITERAL_PATHSPECS=1
withhold() {
  if [ -L "./$1" ]; then blob=$(printf %s "$(readlink "./$1")" | git hash-object --stdin)
  elif [ -f "./$1" ]; then blob=$(git hash-object -- "$1")
  else return 0
  fi
  case " $2 " in *" $blob "*) ;; *) [ -n "$(git ls-files -u -- "$1")" ] || return 0 ;; esac
  rm -f "./$1"
  git update-index --skip-worktree -- "$1" 2>/dev/null
  echo "sandgate: a file of the agent's that is unsafe to open stays unwritten; see sandgate-review/" >&2
}
"""


def write(ws: Workspace, unsafe: Mapping[str, Sequence[str]]) -> None:
    """Install the hooks.

    `unsafe` maps each path to the committed blobs that must not stay on disk there.
    """
    calls = (
        shlex.join(["withhold", path, " ".join(blobs)]) + "\n" for path, blobs in unsafe.items()
    )
    script = _GUARD_GITLINKS + (_WITHHOLD + "".join(calls) if unsafe else "")
    folder = ws.paths.hooks
    folder.mkdir(exist_ok=True)
    for name in ("post-index-change", "post-checkout"):
        draft = folder / f"{name}.new"
        draft.write_bytes(os.fsencode(script))
        draft.chmod(0o755)
        draft.replace(folder / name)
