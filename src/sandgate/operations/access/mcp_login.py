"""`login` and `logout` for an MCP server. The login happens on the host, and stays in its keyring."""

from __future__ import annotations

import asyncio
import webbrowser
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, SimpleQueue
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

import httpx2
from mcp.client.auth import OAuthFlowError
from mcp.shared.auth import AuthorizationCodeResult

from sandgate.base import background
from sandgate.base.errors import SandgateError, UsageError
from sandgate.config.addresses import is_private_enough
from sandgate.gateway.credentials import sources
from sandgate.operations.context import Context
from sandgate.services.mcp.oauth import Account, Login

_TIMEOUT = 600
_PATH = "/callback"


class _Callback(ThreadingHTTPServer):
    """Takes the browser's return. Any page can call it, so only the login's own state counts."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Page)
        self.state = ""
        self.answers = SimpleQueue[dict[str, str]]()

    def wait(self) -> AuthorizationCodeResult:
        try:
            answer = self.answers.get(timeout=_TIMEOUT)
        except Empty:
            raise SandgateError("the browser did not come back", "run the login again") from None
        if "code" not in answer:
            reason = answer.get("error_description") or answer.get("error")
            raise SandgateError(f"the server refused the login: {reason}", "run the login again")
        return AuthorizationCodeResult(
            code=answer["code"], state=answer["state"], iss=answer.get("iss")
        )


class _Page(BaseHTTPRequestHandler):
    server: _Callback

    def do_GET(self) -> None:
        answer = dict(parse_qsl(urlsplit(self.path).query))
        if answer.get("state") != self.server.state:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"You can close this page, and return to Sandgate.\n")
        self.server.answers.put(answer)

    def log_message(self, format: str, *args: object) -> None:
        pass  # The address holds the login's code.


def _account(context: Context, name: str) -> Account:
    settings = context.settings().settings
    if not settings.mcp[name].oauth:
        raise UsageError(
            f"the MCP server '{name}' has no login", "that needs a `url`, and `oauth: true`"
        )
    return Account(context.home, settings, name)


def login(context: Context, name: str) -> None:
    account, new = _account(context, name), Login()
    sources.look_up("mcp")  # A keyring that cannot be used should not cost the user a login.
    with _Callback() as callback:
        Thread(target=callback.serve_forever, daemon=True).start()

        async def show(url: str) -> None:
            parts = urlsplit(url)
            # The server chooses this address, and the desktop would open one of any kind.
            if not is_private_enough(url):
                raise SandgateError(
                    f"the server's login page is not on HTTPS: {parts.scheme}:{parts.netloc}"
                )
            callback.state = dict(parse_qsl(parts.query))["state"]
            context.reporter.tell(f"Log in to {account.url} in your browser:\n{url}")
            Thread(target=webbrowser.open, args=(url,), daemon=True).start()

        address = f"http://127.0.0.1:{callback.server_port}{_PATH}"
        try:
            asyncio.run(
                account.authorize(new, address, show, lambda: background.run(callback.wait))
            )
        except (OAuthFlowError, httpx2.HTTPError) as error:
            raise SandgateError(
                f"cannot log in to {account.url}: {error}", f"check mcp.{name}.url"
            ) from None
        finally:
            callback.shutdown()
    if not new.tokens:
        raise SandgateError(f"{account.url} asked for no login", f"check mcp.{name}.url")
    account.save(new)


def logout(context: Context, name: str) -> bool:
    """Returns whether there was a login."""
    return _account(context, name).forget()
