"""The hooks that keep the clone safe through the user's own git commands."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence

from sandgate.workspace.model import Workspace

# It keeps the index's guard on gitlinks. It fires again for its own change, and then finds nothing to do.
_GUARD_GITLINKS = r"""#!/bin/sh
export LC_ALL=C
git ls-files -z -s -t | tr '\n\0' '\1\n' | grep -a '^H 160000 ' | cut -f 2- |
  tr '\n\1' '\0\n' | git update-index -z --skip-worktree --stdin
"""
# Even in a sparse checkout, git writes a file that has a conflict or that a command names.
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
    """`unsafe` has, for each path, the committed blobs that must not stay on disk."""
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
