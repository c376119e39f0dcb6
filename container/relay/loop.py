"""Calls a function whenever a descriptor is ready."""

import selectors
from collections.abc import Callable
from io import FileIO
from socket import socket

Action = Callable[[], None]
_selector = selectors.DefaultSelector()
_actions: dict[object, dict[int, Action]] = {}


def watch(file: socket | FileIO, read: Action | None = None, write: Action | None = None) -> None:
    """Sets what to call when the file is readable or writable, in place of any earlier actions.

    Before a file is closed, this must be called for it with no actions.
    """
    given = ((selectors.EVENT_READ, read), (selectors.EVENT_WRITE, write))
    actions = {event: action for event, action in given if action}
    before = _actions.pop(file, {})
    if actions:
        _actions[file] = actions
    if actions.keys() == before.keys():
        return
    if before:
        _selector.unregister(file)
    if actions:
        _selector.register(file, sum(actions))


def close(sock: socket) -> None:
    watch(sock)
    sock.close()


def run_once(timeout: float | None) -> None:
    for key, events in _selector.select(timeout):
        for event in (selectors.EVENT_WRITE, selectors.EVENT_READ):
            # An earlier action in this round may have removed this action.
            action = _actions.get(key.fileobj, {}).get(event)
            if action and events & event:
                action()
