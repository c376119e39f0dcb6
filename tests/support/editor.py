"""A scripted editor that runs `sandgate acp`, and an agent whose prompts are Python to run."""

import json
import queue
import threading

from support.world import eventually

# A prompt's first block is run with these names. Its answer is `stop`.
PUPPET = r"""
import json, os, subprocess, sys, time
def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
def update(kind, **fields): send(method="session/update", params={"sessionId": session, "update": {"sessionUpdate": kind, **fields}})
def say(text): update("agent_message_chunk", content={"type": "text", "text": text})
def sh(script): say(subprocess.run(script, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True).stdout)
def hear(): return json.loads(sys.stdin.readline())
def ask(method, **params):
    send(id="asked", method=method, params={"sessionId": session, **params})
    return hear()
mode = "edit"
MODES = {"currentModeId": mode, "availableModes": [{"id": name, "name": name} for name in ("edit", "plan")]}
while line := sys.stdin.readline():
    message = json.loads(line)
    method, params, result = message.get("method"), message.get("params") or {}, {}
    session = params.get("sessionId") or os.urandom(4).hex()
    if method == "initialize":
        result = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True, "sessionCapabilities": {"list": {}}}}
    elif method == "session/new":
        cwd, result = params["cwd"], {"sessionId": session, "modes": MODES}
        open(os.path.expanduser("~/sessions"), "a").write(session + "\n")
        update("available_commands_update", availableCommands=[{"name": "early", "description": ""}])
    elif method == "session/load":
        cwd, result = params["cwd"], {"modes": MODES}
        say(f"replay of {session}")
    elif method == "session/set_mode":
        mode = params["modeId"]
    elif method == "session/list":
        result = {"sessions": [{"sessionId": each, "cwd": params["cwd"]} for each in open(os.path.expanduser("~/sessions")).read().split()]}
    elif method == "session/prompt":
        stop, blocks = "end_turn", params["prompt"][1:]
        exec(params["prompt"][0]["text"])
        result = {"stopReason": stop}
    if method and "id" in message:
        send(id=message["id"], result=result)
"""


class Editor:
    def __init__(self, world, *words, command=("sandgate", "acp")):
        self.world, self.received, self.questions = world, [], queue.SimpleQueue()
        self.process = world.spawn(*command, *words)
        self.answer_at_once = None
        self._number, self._replies = 0, {}
        threading.Thread(target=self._listen, daemon=True).start()
        self.greeting = self.call("initialize", protocolVersion=1)

    def _listen(self):
        for message in map(json.loads, self.process.stdout):
            self.received.append(message)
            if "method" not in message:
                self._replies[message["id"]] = message
            if message.get("method") == "session/request_permission":
                self.questions.put(message)
                if self.answer_at_once:
                    self.answer(message, self.answer_at_once)

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def begin(self, method, **params):
        self._number += 1
        self.send(id=self._number, method=method, params=params)
        return self._number

    def reply(self, number, seconds=60):
        return eventually(lambda: self._replies.get(number), seconds, 0.002)

    def call(self, method, **params):
        reply = self.reply(self.begin(method, **params))
        assert "result" in reply, reply
        return reply["result"]

    def open(self, folder=None):
        opened = self.call("session/new", cwd=str(folder or self.world.repo), mcpServers=[])
        self.session = opened["sessionId"]
        return opened

    def begin_prompt(self, text, *blocks):
        prompt = [{"type": "text", "text": text}, *blocks]
        return self.begin("session/prompt", sessionId=self.session, prompt=prompt)

    def prompt(self, text, *blocks):
        """Returns what was said during the turn."""
        before = len(self.text)
        reply = self.reply(self.begin_prompt(text, *blocks))
        assert reply.get("result") == {"stopReason": "end_turn"}, reply
        return self.text[before:]

    def cancel(self):
        self.send(method="session/cancel", params={"sessionId": self.session})

    def answer(self, question, option):
        self.send(
            id=question["id"], result={"outcome": {"outcome": "selected", "optionId": option}}
        )

    def updates(self, *kinds):
        found = (
            m["params"]["update"] for m in self.received if m.get("method") == "session/update"
        )
        return [update for update in found if update["sessionUpdate"] in kinds]

    @property
    def text(self):
        return "".join(u["content"].get("text", "") for u in self.updates("agent_message_chunk"))

    def close(self):
        self.process.stdin.close()
        self.process.stdin = None
        return self.process.wait(30)
