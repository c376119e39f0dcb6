"""The board, driven by its keys, over real supervisors."""

import asyncio
import os
import signal
from contextlib import nullcontext

import pytest
from support.gateway import ask
from support.world import committing

from sandgate.base import storage
from sandgate.base.report import Reporter
from sandgate.cli.board.app import Board
from sandgate.config.addresses import PROXY_PORT
from sandgate.gateway.usage import Ledger, Usage
from sandgate.operations.context import Context


class Driver:
    def __init__(self, world):
        self.commands = []
        self.board = Board(Context(world.home, Reporter()), self.run_command)
        self.board.suspend = nullcontext  # A test has no terminal to hand over.

    def run_command(self, ws, words):
        self.commands.append((ws.name, *words))

    @property
    def lines(self):
        widgets = [each for each in self.board.screen.query("Static, DataTable") if each.display]
        return [
            line.text.strip() for each in widgets for line in each.render_lines(each.size.region)
        ]

    async def until(self, text, *, absent=False):
        for _ in range(600):
            if any(text in line for line in self.lines) != absent:
                return
            await asyncio.sleep(0.05)
        pytest.fail("\n".join([f"waiting for {text}:", *self.lines]))

    async def press(self, *keys):
        await asyncio.sleep(0.5)  # The time that a person takes to read.
        await self.pilot.press(*keys)

    def drive(self, script):
        async def run():
            async with self.board.run_test(size=(80, 24)) as self.pilot:
                await script()

        asyncio.run(run())


@pytest.fixture
def board(world, in_process):
    in_process(world)
    return Driver(world)


def test_those_that_need_the_user_come_first_and_keys_go_to_the_chosen_one(world, board):
    world.sg("init", "-w", "a-idle")
    world.task(f"echo '[bold]\x1b]0;x\x07said'; {committing('made')}", "-w", "b-done", "--detach")
    world.sg("wait", "-w", "b-done")
    world.task("exit 3", "-w", "c-failed", code=3)

    async def script():
        await board.until("+1")
        names = [line.split()[0] for line in board.lines if line.startswith("project/")]
        assert names == ["project/c-failed", "project/b-done", "project/a-idle"]
        await board.press("down")
        await board.until("[bold]\\x1b]0;x\\x07said")
        await board.press("tab", "tab")
        await board.until("+made")
        for keys in ("pxn", "sy", "x"):
            await board.press(*keys)
        await board.until("Remove project/b-done?")
        await board.press("y")

    board.drive(script)
    assert board.commands == [
        ("b-done", "push"),
        ("b-done", "stop"),
        ("b-done", "rm", "--discard-work"),
    ]


def test_conflicts_and_spending_show_and_keys_steer_the_filtered_workspace(world, board):
    for name, dollars in (("left", 1.25), ("right", 2)):
        world.task(f"echo {name} >README; git commit -qam {name}", "-w", name)
        storage.write(world.workspace(name).paths.usage, Ledger({"m": Usage(5, 5, 0, dollars)}))

    async def script():
        await board.until("Conflicts with right (README)")
        await board.until("$3.25 spent")
        await board.press("/", *"rig", "enter")
        await board.until("project/left", absent=True)
        await board.press("t", *"quit", "space", "x", "enter", "v", "u")
        await board.press("t", "s", "escape", "b", *"Fix", "space", *"it", "enter")
        await asyncio.to_thread(world.commit, {"README": "mine"})
        await board.until("Conflicts with main (README), left")
        await board.press("u", "y", "escape")
        await board.until("project/left")

    board.drive(script)
    assert board.commands == [
        ("right", "tell", "--detach", "--", "quit x"),
        ("right", "review", "--detach"),
        ("right", "pull"),
        ("right", "-w", "fix-it", "start", "shell", "--detach", "--prompt=Fix it"),
        ("right", "pull", "--resolve", "--detach"),
    ]


def test_a_held_connection_goes_through_on_one_key(world, board, web):
    site, other = web(), web()
    world.task("sleep 100", "--detach")

    async def script():
        await board.until("running")
        first = asyncio.create_task(asyncio.to_thread(ask, world, PROXY_PORT, site.url))
        await board.until(site.rule)
        second = asyncio.create_task(asyncio.to_thread(ask, world, PROXY_PORT, other.url))
        await board.until("   2")
        await board.press("y")  # It answers the one on show, and not the newer.
        assert await first == (200, "hello ")
        await board.until(other.rule)
        await board.press("n")
        assert (await second)[0] == 403

    board.drive(script)


def test_it_follows_workspaces_that_come_die_and_break(world, board):
    async def script():
        await board.until("No workspaces yet")
        await board.press("a", "p", "x", "y", "tab", "down")
        await asyncio.to_thread(world.spawn("sandgate", "up").wait)
        await board.until("project/default")
        await board.until(" up ")
        os.kill(world.supervisor(), signal.SIGKILL)
        await board.until("stopped")
        record = world.workspace().paths.record
        record.with_suffix(".new").write_text("{")
        record.with_suffix(".new").replace(record)
        await board.until("broken")

    board.drive(script)
    assert board.commands == []
