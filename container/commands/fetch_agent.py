"""Asks the supervisor to install an agent, since the agent's folder is read-only in the sandbox."""

import http.client
import sys

BROKER_PORT = 7781

name = sys.argv[1]
print(f"sandgate: fetching {name}, once for all projects", file=sys.stderr)
try:
    supervisor = http.client.HTTPConnection("127.0.0.1", BROKER_PORT)
    supervisor.request("POST", f"/_agents/{name}")
    answer = supervisor.getresponse()
except (OSError, http.client.HTTPException, KeyboardInterrupt):
    sys.exit(f"sandgate: {name} was not fetched; on the host, run `sandgate build {name}`")
if answer.status != http.client.OK:
    sys.exit(f"sandgate: {answer.reason}")
