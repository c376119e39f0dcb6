"""An agent that keeps a list of its prompts, and an editor that adds comments."""

import json
import sys
from types import SimpleNamespace

_LISTENER = """
import json, os, sys
log, answers, *flags, prompt = sys.argv[1:]
with open(log, "a") as file:
    print(json.dumps({"flags": flags, "prompt": prompt}), file=file)
script = next((then for text, then in json.loads(answers).items() if text in prompt), prompt)
os.execvp("sh", ["sh", "-ec", script])
"""
_EDITOR = """
import json, sys
comments, seen, file = json.loads(open(sys.argv[1]).read()), sys.argv[2], sys.argv[3]
text = open(file).read()
open(seen, "w").write(text)
for line, comment in comments.items():
    assert f"{line}\\n" in text, text
    text = text.replace(f"{line}\\n", f"{line}\\n{comment}\\n", 1)
open(file, "w").write(text)
"""


def until(file):
    return f"until [ -e {file} ]; do sleep 0.05; done"


class Listener:
    """It runs each prompt as a script, unless `answers` has a script for a text in the prompt."""

    def __init__(self, world, answers=None):
        self._world, self._log = world, world.root / "turns"
        self._log.touch()
        command = [sys.executable, "-c", _LISTENER, str(self._log), json.dumps(answers or {})]
        world.configure(agents={"listener": {"command": command, "resume": "--again"}})

    def start(self, prompt, *flags, **options):
        return self._world.run("agent-start", "listener", "-p", prompt, *flags, **options)

    @property
    def turns(self):
        return [SimpleNamespace(**json.loads(row)) for row in self._log.read_text().splitlines()]


def editor(world, comments, then=""):
    """The variables for an editor that writes each comment below its line, and copies to `seen`."""
    root = world.root
    world.write({"editor.py": _EDITOR, "comments.json": json.dumps(comments)}, root)
    script = f'{sys.executable} {root}/editor.py {root}/comments.json {root}/seen "$1"\n{then}'
    world.program("edit", script)
    return {"GIT_EDITOR": f"{root}/bin/edit"}
