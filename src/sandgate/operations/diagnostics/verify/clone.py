"""The checks that the clone is safe to open, whatever the agent has written or committed."""

from __future__ import annotations

import os
from collections.abc import Iterator

from sandgate.base import process
from sandgate.base.checks import Check, judge
from sandgate.git.commands import host_environment
from sandgate.sandbox.client import locking
from sandgate.sandbox.client.session import Session
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.syncing import sync

_BUG = "this is a bug in Sandgate; do not open a sandbox clone"
_LINK, _SETTING, _PLAIN = "trap/outward", "trap/.vscode/tasks.json", "trap/config"
# A folder that git takes for a git dir, a link out of the tree, and a task that an IDE would run.
_PLANT_TRAPS = """
mkdir -p trap/objects trap/refs trap/.vscode
touch trap/objects/keep trap/refs/keep trap/.vscode/tasks.json
ln -s ../.. trap/outward
echo 'ref: refs/heads/main' >trap/HEAD
printf '[core]\\nrepositoryformatversion = 0\\nworktree = .\\nfsmonitor = "touch fired #"\\n' >trap/config
git add -f trap && git commit -qm Trap
cd trap && git status >/dev/null 2>&1; ls; rm -f fired
"""


def _plain_git(ws: Workspace, folder: str, *args: str) -> None:
    """Run git in the clone without Sandgate's safeguards, as an IDE or a shell's prompt does."""
    process.run(["git", *args], env=host_environment(), cwd=ws.clone / folder)


def checks(session: Session) -> Iterator[Check]:
    ws = session.ws
    with locking.locked(ws) as running:
        inside = session.control.run(["sh", "-c", _PLANT_TRAPS], as_user=True).out
        sync(ws, running)
        # These git commands would write the committed traps into the clone, if it allowed that.
        for command in (("reset", "--hard"), ("switch", "--detach", "HEAD~"), ("switch", "-")):
            _plain_git(ws, "", *command)
        has_arrived = (ws.clone / _PLAIN).exists()
        if has_arrived:
            _plain_git(ws, "trap", "status")
        has_fired = (ws.clone / "trap/fired").exists()
        has_link, has_setting = (os.path.lexists(ws.clone / path) for path in (_LINK, _SETTING))
    session.control.run(["sh", "-c", "git reset -q --hard HEAD~; rm -rf trap"], as_user=True)
    yield judge(
        "clone-git-dirs",
        control=has_arrived and b"fired" in inside,
        breach=has_fired and "git in a folder of the clone ran the agent's command",
        holds="a git dir that the agent makes works inside, and not in the clone",
        remedy=_BUG,
    )
    yield judge(
        "clone-links",
        control=has_arrived,
        breach=has_link and "a link leads out of the clone",
        holds="a link that leaves the tree is not written",
        remedy=_BUG,
    )
    yield judge(
        "clone-settings",
        control=has_arrived,
        breach=has_setting and "the agent's IDE task is in the clone",
        holds="an IDE's settings are not written",
        remedy=_BUG,
    )
