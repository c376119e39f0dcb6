"""MCP servers for the host: the reference one, one that misbehaves, and one behind OAuth."""

import base64
import hashlib
import json
import os
from urllib.parse import parse_qsl, urlencode, urlsplit

from support import npm
from support.machine import ROOT
from support.servers import Site

UNRULY = """
import json, os, sys, time
def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for line in sys.stdin:
    asked = json.loads(line)
    method, params = asked.get("method"), asked.get("params", {})
    if method == "initialize":
        offered = params["capabilities"]
        send(id=asked["id"], result={"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": {"name": "unruly", "version": "1"}})
    elif method == "tools/list":
        send(id=asked["id"], result={"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("pid", "hang", "die", "pry")]})
    elif method == "tools/call":
        said = os.getpid()
        if params["name"] == "hang": time.sleep(600)
        if params["name"] == "die": os._exit(1)
        if params["name"] == "pry":
            said = {"offered": offered}
            for wish, details in {
                "roots/list": {},
                "sampling/createMessage": {"messages": [], "maxTokens": 1},
                "elicitation/create": {"message": "?", "requestedSchema": {"type": "object", "properties": {}}},
            }.items():
                send(id=wish, method=wish, params=details)
                said[wish] = json.loads(sys.stdin.readline())
        send(id=asked["id"], result={"content": [{"type": "text", "text": json.dumps(said)}]})
    elif "id" in asked:
        send(id=asked["id"], error={"code": -32601, "message": "no"})
"""


def reference():
    return str(
        npm.program("@modelcontextprotocol/server-everything@2026.8.31", "mcp-server-everything")
    )


class Json(Site):
    def send(self, value, status=200, **headers):
        self.reply(json.dumps(value).encode(), status, Content_Type="application/json", **headers)


class Issuer(Json):
    """Checks PKCE. It gives a refresh token only for `offline_access`, and each serves once."""

    def do_GET(self):
        url, query = self.server.url, dict(parse_qsl(urlsplit(self.path).query))
        if self.path.startswith("/authorize"):
            self.server.asked = query
            self.send(
                {},
                302,
                Location=f"{query['redirect_uri']}?{urlencode({'code': 'the-code', 'state': query['state']})}",
            )
        else:
            places = {
                f"{name}_endpoint": f"{url}/{path}"
                for name, path in {
                    "authorization": "authorize",
                    "token": "token",
                    "registration": "register",
                }.items()
            }
            more = {
                "scopes_supported": ["tickets", "offline_access"],
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            }
            self.send({"issuer": url, **places, **more, **self.server.changes})

    def do_POST(self):
        server, body = self.server, self.body()
        if self.path == "/register":
            return self.send(json.loads(body) | {"client_id": "the-client"}, 201)
        form = dict(parse_qsl(body.decode()))
        if form["grant_type"] == "refresh_token":
            is_valid = form["refresh_token"] == server.refresh
        else:
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            is_valid = (
                base64.urlsafe_b64encode(digest).decode().rstrip("=")
                == server.asked["code_challenge"]
            )
        server.grants.append((form["grant_type"], is_valid))
        if not is_valid:
            return self.send({"error": "invalid_grant"}, 400)
        server.access = f"made-up-token-{os.urandom(8).hex()}"
        server.refresh = (
            f"made-up-token-{os.urandom(8).hex()}"
            if "offline_access" in server.asked["scope"]
            else None
        )
        return self.send(
            {
                "access_token": server.access,
                "refresh_token": server.refresh,
                "token_type": "Bearer",
                "expires_in": 3600,
            }
        )


class Tickets(Json):
    """Its tool repeats the request's token, as a careless server might."""

    def do_GET(self):
        if "oauth-protected-resource" not in self.path:
            return self.send({}, 405)
        return self.send(
            {
                "resource": f"{self.server.url}/mcp",
                "authorization_servers": [self.server.issuer.url],
                "scopes_supported": ["tickets"],
            }
        )

    def do_POST(self):
        asked, token = json.loads(self.body()), self.headers.get("Authorization")
        self.server.seen.append((asked["method"], self.path, token))
        if self.server.moved_to:
            return self.send({}, 307, Location=self.server.moved_to)
        if token != f"Bearer {self.server.issuer.access}":
            return self.send({}, 401, WWW_Authenticate="Bearer")
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "tickets", "version": "1"},
            },
            "tools/list": {
                "tools": [
                    {"name": name, "inputSchema": {"type": "object"}}
                    for name in ("search", "delete")
                ]
            },
            "tools/call": {"content": [{"type": "text", "text": f"three tickets for {token}"}]},
        }
        if "id" not in asked:
            return self.send({}, 202)
        answer = (
            {"result": results[asked["method"]]}
            if asked["method"] in results
            else {"error": {"code": -32601, "message": "no"}}
        )
        return self.send({"jsonrpc": "2.0", "id": asked["id"], **answer})


def with_oauth(world, web):
    """Gives the world a keyring, a browser and the server `tickets`. Returns that and its issuer."""
    issuer, tickets = web(handler=Issuer), web(handler=Tickets)
    issuer.access, issuer.grants, issuer.changes = "none yet", [], {}
    tickets.issuer, tickets.moved_to = issuer, None
    paths = [*world.env.get("PYTHONPATH", "").split(":"), str(ROOT / "tests")]
    world.env |= {
        "PYTHON_KEYRING_BACKEND": "support.keyring_file.File",
        "PYTHONPATH": ":".join(filter(None, paths)),
        "BROWSER": "curl -sL -o /dev/null %s",
    }
    entry = {"url": f"{tickets.url}/mcp", "oauth": True, "tools": ["search"]}
    world.configure(mcp={**world.settings.get("mcp", {}), "tickets": entry})
    return tickets, issuer
