"""The board's screen and its keys."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import DataTable, Input, Static

from sandgate.base.errors import SandgateError
from sandgate.base.text import printable
from sandgate.cli.board import pane, rows
from sandgate.cli.board.feed import Failed, Feed, NewPane, NewRows
from sandgate.config.addresses import Publish
from sandgate.operations.access import network, requests
from sandgate.operations.access.requests import Pending
from sandgate.operations.context import Context
from sandgate.operations.monitor import Row
from sandgate.workspace.model import Workspace

# Runs a Sandgate command in a workspace's project, and gives it the terminal. A command that does not
# begin with `-w` is for that workspace.
RunCommand = Callable[[Workspace, Sequence[str]], None]
_KEYS = (
    rows.keys(
        *(("a", "attach"), ("t", "tell"), ("v", "review"), ("u", "pull"), ("p", "push")),
        *(("b", "start"), ("w", "rewind")),
    )
    + Text("\n")
    + rows.keys(
        *(("↑↓", "choose"), ("tab", "view"), ("/", "filter")),
        *(("s", "stop"), ("x", "remove"), ("q", "quit")),
    )
)
_RESOLVE = "Have the agent resolve the conflict in"
# The commands that the board asks about before it runs them. `--discard-work` is safe here because,
# on a terminal, `rm` lists any work that would be lost and asks again.
_COMMANDS_TO_CONFIRM = {
    "Stop": ("stop",),
    "Remove": ("rm", "--discard-work"),
    _RESOLVE: ("pull", "--resolve", "--detach"),
}


class Board(App[Exception]):
    """The board's Textual app. Its `run` returns the error that stopped it, if there was one."""

    CSS_PATH = "board.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,ctrl+c", "quit", priority=True),
        Binding("tab", "next_view", priority=True),
        Binding("j", "move(1)"),
        Binding("k", "move(-1)"),
        Binding("pagedown,space", "scroll(1)", priority=True),
        Binding("pageup", "scroll(-1)", priority=True),
        Binding("a,enter", "command('attach')", priority=True),
        Binding("p", "command('push')"),
        Binding("w", "command('rewind')"),
        Binding("t", "tell"),
        Binding("v", "command('review --detach')"),
        Binding("u", "pull"),
        Binding("b", "start"),
        Binding("slash", "filter"),
        Binding("o", "publish"),
        Binding("s", "propose('Stop')"),
        Binding("x", "propose('Remove')"),
        Binding("y", "answer('allow')"),
        Binding("r", "answer('read-only')"),
        Binding("n", "answer('deny')"),
        Binding("escape", "dismiss"),
    ]

    def __init__(self, context: Context, run_command: RunCommand) -> None:
        super().__init__(ansi_color=True)
        self.theme, self.animation_level = "ansi-dark", "none"
        self._sandgate_context = context
        self._run_command = run_command
        self._feed = Feed(context, self.post_message)
        self._watching = ExitStack()
        self._table = DataTable[Text](
            id="table", cursor_type="row", cell_padding=0, cursor_foreground_priority="css"
        )
        self._pane = VerticalScroll(Static(id="content"), id="pane", can_focus=False)
        self._entry = Input(id="entry", select_on_focus=False)
        self._entry.display = False
        self._on_entered: Callable[[str], None] | None = None  # Set while the user types a line.
        self._entry_label = ""
        self._wanted = ""  # The filter's words.
        self._every_row: list[Row] = []
        self._rows: list[Row] = []  # Those that pass the filter.
        self._drawn: object = None
        # Until the user moves the cursor, it stays on the most urgent workspace.
        self._has_moved = False
        self._view = pane.VIEWS[0]
        self._request: Pending | None = None
        # When the question or the chosen workspace last changed, so that a key press came to mean
        # something else. Keys are ignored for a moment afterwards.
        self._keys_changed_at = 0.0
        self._proposal: tuple[str, Workspace] | None = None
        self._problem = ""

    def compose(self) -> ComposeResult:
        yield Static(id="title")
        yield self._table
        yield Static(id="tabs")
        yield self._pane
        yield Static(id="ports")
        yield Static(id="question")
        yield self._entry
        yield Static(_KEYS, id="keys")

    def on_mount(self) -> None:
        self._watching.enter_context(requests.watching(self._sandgate_context, None))
        self._feed.start()
        self._table.focus()
        self.set_interval(20, self._draw_table)

    def on_unmount(self) -> None:
        self._feed.stop()
        self._watching.close()

    @property
    def chosen(self) -> Row | None:
        return self._rows[min(self._table.cursor_row, len(self._rows) - 1)] if self._rows else None

    def _show(self, name: str, text: Text) -> None:
        widget = self.query_one(f"#{name}", Static)
        if widget.content != text:
            widget.update(text)
        widget.display = bool(text)

    def _draw_table(self) -> None:
        table, now = self._table, time.time()
        widths = rows.widths(self._rows, self.size.width)
        lines = [rows.cells(row, now) for row in self._rows]
        if (widths, lines) == self._drawn:
            return
        self._drawn, cursor, top = (widths, lines), table.cursor_row, table.scroll_y
        with table.prevent(DataTable.RowHighlighted):
            table.clear(columns=True)
            for heading, width in zip(rows.HEADINGS, widths, strict=True):
                table.add_column(heading, width=width + 1)
            for line in lines:
                fitted = enumerate(zip(line, widths, strict=True))
                table.add_row(
                    *(rows.fitted(*c, width, keeps_end=not n) for n, (c, width) in fitted)
                )
            table.scroll_y = top
            table.move_cursor(row=cursor)

    def _draw_question(self) -> None:
        """Draw the question line. A request stays until it is answered, even if others arrive."""
        row, before = self.chosen, self._request
        pending = {each.identity: each for each in (row.pending if row else ())}
        newest = max(pending.values(), key=lambda each: each.request.time, default=None)
        self._request = pending.get(before.identity, newest) if before else newest
        if self._request and not (before and before.identity in pending):
            self._keys_changed_at = time.monotonic()
        text = rows.question(self._request) if self._request else rows.conflict(row)
        text = text or rows.queued(row)
        if self._on_entered:
            text = Text(printable(self._entry_label), "bold")
        if self._proposal:
            verb, ws = self._proposal
            text = Text(printable(f"{verb} {ws.original.name}/{ws.name}?  "), rows.NEEDS_USER)
            text = Text.assemble(text, rows.keys(("y", "yes"), ("n", "no")))
        self._show("question", Text(printable(self._problem), "red") if self._problem else text)

    def _draw_chosen(self) -> None:
        row = self.chosen
        self._feed.choose(row, self._view)
        self._draw_question()
        self._show("ports", rows.ports(row))
        if row:
            self._show("tabs", rows.tabs(row, pane.VIEWS, self._view, self.size.width))
        else:
            self._show("tabs", Text())
            none_yet = "No workspaces yet. Run `agent-start` in a repository."
            self._show(
                "content", Text("None matches. Esc shows all." if self._every_row else none_yet)
            )

    def on_new_rows(self, message: NewRows) -> None:
        self._every_row = message.rows
        self._draw_rows()

    def _draw_rows(self) -> None:
        before, self._rows = self.chosen, rows.matching(self._every_row, self._wanted)
        self._show("title", rows.title(self._every_row, self._wanted))
        self._draw_table()
        slugs = [row.slug for row in self._rows]
        stays = before and before.slug in slugs and (self._has_moved or self._request)
        with self._table.prevent(DataTable.RowHighlighted):
            if before and stays:
                self._table.move_cursor(row=slugs.index(before.slug))
            elif not self._has_moved:
                self._table.move_cursor(row=0)
        if before and self.chosen and self.chosen.slug != before.slug:
            self._keys_changed_at = time.monotonic()
        self._draw_chosen()

    def on_new_pane(self, message: NewPane) -> None:
        if self.chosen and (message.slug, message.view) == (self.chosen.slug, self._view):
            follows = message.is_first or self._pane.is_vertical_scroll_end
            self._show("content", message.text)
            if message.view != "diff" and follows:
                self._pane.scroll_end()
            elif message.is_first:
                self._pane.scroll_home()

    def on_failed(self, message: Failed) -> None:
        self.exit(message.error)

    def on_data_table_row_highlighted(self) -> None:
        self._has_moved = True
        self._dismiss_question()
        self._draw_chosen()

    def on_resize(self) -> None:
        self._draw_table()
        self._draw_chosen()

    def _had_time_to_read(self) -> bool:
        return time.monotonic() - self._keys_changed_at > requests.TIME_TO_READ

    def _run_on_terminal(self, ws: Workspace, words: Sequence[str]) -> None:
        """Give the terminal to a command until it ends.

        Nobody can answer requests meanwhile, so the board stops watching for them, and refused
        connections are not held open for an answer.
        """
        self._watching.close()
        with self.suspend():
            self._run_command(ws, words)
        self._watching.enter_context(requests.watching(self._sandgate_context, None))

    @work(thread=True)
    def _attempt(self, change: Callable[[], object]) -> None:
        try:
            change()
        except SandgateError as error:
            self._problem = error.summary
            self.call_from_thread(self._draw_question)

    def action_move(self, step: int) -> None:
        self._table.move_cursor(row=self._table.cursor_row + step)

    def action_scroll(self, pages: int) -> None:
        self._pane.scroll_relative(y=pages * max(1, self._pane.size.height - 1))

    def action_next_view(self) -> None:
        self._view = pane.VIEWS[(pane.VIEWS.index(self._view) + 1) % len(pane.VIEWS)]
        self._draw_chosen()

    def _workspace_for_key(self) -> Workspace | None:
        is_meant = self.chosen and not self._proposal and self._had_time_to_read()
        return self.chosen.ws if self.chosen and is_meant else None

    def action_command(self, command: str) -> None:
        if ws := self._workspace_for_key():
            self._run_on_terminal(ws, command.split())

    def action_pull(self) -> None:
        if self.chosen and self.chosen.conflicts and self.chosen.conflicts.with_base:
            self.action_propose(_RESOLVE)
        else:
            self.action_command("pull")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While the user types a line, their keys are its text."""
        return not self._on_entered or action == "dismiss"

    def _ask_for_line(self, label: str, on_entered: Callable[[str], None], text: str = "") -> None:
        self._entry_label, self._on_entered, self._problem = label, on_entered, ""
        self._entry.display, self._entry.value = True, text
        self._entry.cursor_position = len(text)
        self.screen.set_focus(self._entry)
        self._draw_question()

    def _close_line(self) -> None:
        self._on_entered, self._entry.display = None, False
        self.screen.set_focus(self._table)
        self._draw_question()

    def on_input_submitted(self, message: Input.Submitted) -> None:
        on_entered = self._on_entered
        self._close_line()
        if on_entered:
            on_entered(message.value.strip())

    def action_tell(self) -> None:
        ws = self._workspace_for_key()

        def send(text: str) -> None:
            if ws and text:
                self._run_on_terminal(ws, ["tell", "--detach", "--", text])

        if ws:
            self._ask_for_line(f"Tell the agent in {ws.original.name}/{ws.name}:", send)

    def action_start(self) -> None:
        ws, row = self._workspace_for_key(), self.chosen
        agent = [row.overview.agent] if row and row.overview and row.overview.agent else []

        def start(task: str) -> None:
            if ws and task:
                taken = [row.ws.name for row in self._every_row if row.ws]
                name = rows.name_for_task(task, taken)
                self._run_on_terminal(
                    ws, ["-w", name, "start", *agent, "--detach", f"--prompt={task}"]
                )
            elif ws:
                self._run_on_terminal(ws, ["start", *(["--continue"] if agent else [])])

        if ws:
            label = f"A task for a new workspace in {ws.original.name}, or only Enter to open {ws.name}'s agent:"
            self._ask_for_line(label, start)

    def _filter_by(self, wanted: str) -> None:
        self._wanted = wanted
        self._draw_rows()

    def action_filter(self) -> None:
        self._ask_for_line("Show only workspaces with these words:", self._filter_by, self._wanted)

    def action_publish(self) -> None:
        row = self.chosen
        if (
            row
            and row.ws
            and row.overview
            and row.overview.unpublished
            and self._had_time_to_read()
        ):
            port = Publish.parse(str(row.overview.unpublished[0]))
            self._attempt(
                partial(network.publish, self._sandgate_context, row.ws, port, remove=False)
            )

    def action_propose(self, verb: str) -> None:
        if self.chosen and self.chosen.ws and self._had_time_to_read():
            self._proposal, self._problem = (verb, self.chosen.ws), ""
            self._draw_question()

    def action_dismiss(self) -> None:
        if self._on_entered:
            self._close_line()
        elif self._proposal or self._problem:
            self._dismiss_question()
        else:
            self._filter_by("")

    def _dismiss_question(self) -> None:
        if self._proposal or self._problem:
            self._proposal, self._problem, self._keys_changed_at = None, "", time.monotonic()
            self._draw_question()

    def action_answer(self, given: requests.Answer) -> None:
        proposal, request_is_hidden = self._proposal, bool(self._proposal or self._problem)
        self._dismiss_question()
        if proposal and given == "allow":
            self._run_on_terminal(proposal[1], _COMMANDS_TO_CONFIRM[proposal[0]])
        elif self._request and not request_is_hidden and self._had_time_to_read():
            self._attempt(partial(requests.answer, self._sandgate_context, self._request, given))
