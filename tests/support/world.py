"""A user with a temporary home and a project, who types commands."""

import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import yaml

from sandgate.base.paths import Home
from sandgate.config.endpoint import Endpoint
from sandgate.sandbox.client.connection import Control
from sandgate.workspace import lookup
from sandgate.workspace.untrusted import remove_tree
from support.engine import Engine
from support.machine import PATH

# A command in the sandbox may print a traceback of its own, but none that passes through our code.
OUR_TRACEBACK = re.compile(r'^ +File "[^"]*/sandgate/[^"]*\.py", line', re.MULTILINE)
SLOWNESS = {"times": 1}  # Every wait is this much longer. An emulated machine raises it.


def require(condition, what):
    """What a laptop may lack is skipped there. In CI nothing is."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")


def refuse_idle_negation(script):
    """`bash -e` goes on after a `! command` that fails, so only a script's last one proves anything."""
    unquoted = re.sub("'[^']*'|\"[^\"]*\"", "", script)
    assert not re.search(r"(?:^|[;\n&|({])\s*! [^;\n]*[;\n]\s*\S", unquoted), script


def eventually(check, seconds=20, pause=0.05):
    deadline = time.monotonic() + seconds * SLOWNESS["times"]
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return found


class Done(subprocess.CompletedProcess):
    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)


class World:
    def __init__(self, root, docker_host):
        self.root, self.repo, self.account = root, root / "git/project", {}
        self.user_home = root / "home"
        self.home = Home.under(root / "app support")  # A Mac's state folder has a space too.
        for folder in (self.repo, self.user_home, self.home.config):
            folder.mkdir(parents=True, exist_ok=True)
        self.env = {
            "PATH": PATH,
            "LANG": "C.UTF-8",
            "HOME": str(self.user_home),
            "SANDGATE_HOME": str(self.home.config),
            "DOCKER_HOST": docker_host,
            "GIT_CONFIG_NOSYSTEM": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
        }
        self.settings = {}
        self.configure(network={"presets": []})
        (self.user_home / ".gitconfig").write_text(
            "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n"
            '[protocol "file"]\nallow = always\n'
        )
        self.git("init", "-q")
        self.children = []

    @classmethod
    def make(cls, *args, first_commit=True, **options):
        world = cls(Path(tempfile.mkdtemp(prefix="sg-")).resolve(), *args, **options)
        if first_commit:
            world.commit({"README": "one\n", ".gitignore": ".env\nignored/\n"}, "first")
        return world

    def configure(self, **settings):
        network = {**self.settings.get("network", {}), **settings.pop("network", {})}
        self.settings |= {**settings, "network": network}
        draft = self.home.config / "draft"
        draft.write_text(yaml.safe_dump(self.settings))
        draft.replace(self.home.config / "config.yaml")

    def rebuild_image(self):
        """The next start builds a layer that no engine has yet."""
        self.write({"fresh.Dockerfile": f"ENV FRESH={os.urandom(4).hex()}\n"}, self.root)
        self.configure(image={"dockerfile": str(self.root / "fresh.Dockerfile")})

    def execute(self, argv, cwd, env, stdin):
        done = subprocess.run(
            argv,
            cwd=cwd,
            env=env,
            input=stdin,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            **self.account,
        )
        return Done(done.args, done.returncode, done.stdout, done.stderr)

    def run(self, *argv, cwd=None, code=0, env=None, stdin=""):
        words = [str(word) for word in argv]
        for word in words:
            refuse_idle_negation(word)
        done = self.execute(words, cwd or self.repo, self.env | (env or {}), stdin)
        assert not OUR_TRACEBACK.search(done.stderr), done.text
        assert code is None or done.returncode == code, f"exit {done.returncode}: {done.text}"
        return done

    def spawn(self, *argv, env=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        child = subprocess.Popen(
            argv,
            cwd=self.repo,
            env=self.env | (env or {}),
            text=True,
            **pipes,
            **self.account,
            **options,
        )
        self.children.append(child)
        return child

    def sg(self, *argv, **options):
        return self.run("sandgate", *argv, **options)

    def sh(self, script, *flags, **options):
        """`sandgate exec`."""
        return self.sg("exec", *flags, "--", "bash", "-ec", script, **options)

    def push(self, *flags, **options):
        return self.run("agent-push", "--yes", *flags, **options)

    def pull(self, *flags, **options):
        return self.run("agent-pull", *flags, **options)

    def status(self, *flags):
        return self.sg("status", "--json", *flags).json

    def git(self, *argv, **options):
        return self.run("git", *argv, **options).stdout.strip()

    def ide(self, *argv, **options):
        """The user's own git, in the sandbox clone."""
        return self.git(*argv, cwd=self.clone, **options)

    def write(self, files, cwd=None):
        for name, content in files.items():
            path = (cwd or self.repo) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)

    def program(self, name, script):
        """Returns the variables that put this script in the program's place."""
        self.write({f"bin/{name}": f"#!/bin/sh\n{script}\n"}, self.root)
        (self.root / "bin" / name).chmod(0o755)
        return {"PATH": f"{self.root}/bin:{self.env['PATH']}"}

    def commit(self, files, message=None, cwd=None):
        self.write(files, cwd)
        self.git("--literal-pathspecs", "add", "-f", "--", *files, cwd=cwd)
        self.git("commit", "-qm", message or f"user {next(iter(files))}", cwd=cwd)
        return self.head(cwd)

    def head(self, cwd=None):
        return self.git("rev-parse", "HEAD", cwd=cwd)

    def subjects(self, cwd=None, revision="HEAD"):
        return self.git("log", "--topo-order", "--format=%s", revision, cwd=cwd).splitlines()

    def workspace(self, name=None):
        return lookup.require(self.home, self.repo.resolve(), name)

    @property
    def clone(self):
        return self.workspace().clone

    def agent(self, script, code=0):
        """Act as the agent, in a sandbox that stays up. Nothing is synced on its behalf."""
        refuse_idle_negation(script)
        found = lookup.find(self.home, self.repo.resolve(), None)
        if not found or not Control.of(found):
            self.sg("up")
        result = Control.of(self.workspace()).run(["bash", "-ec", script], as_user=True)
        assert code is None or result.code == code, result
        return os.fsdecode(result.out).strip()

    def agent_commit(self, name, content=None):
        return self.agent(
            f"mkdir -p $(dirname {name}); echo '{content or name}' >{name}; git add -f {name};"
            f" git commit -qm 'agent {name}' {name}; git rev-parse HEAD"
        )

    def task(self, script, *flags, **options):
        """`agent-start`, with a shell for an agent."""
        if "agents" not in self.settings:
            self.configure(agents={"shell": {"command": "bash -ec"}})
        return self.run("agent-start", "shell", "-p", script, *flags, **options)

    @property
    def engine(self):
        return Engine(Endpoint(self.env["DOCKER_HOST"], "the tests"))

    def labelled(self, kind="containers"):
        return self.engine.labelled(kind, {"sandgate": self.home.owner})

    def supervisor(self):
        return Control.of(self.workspace()).describe().pid

    def take_crash_reports(self):
        """A test that leaves one behind fails."""
        files = sorted(self.home.crash_reports.glob("*"))
        reports = [file.read_text() for file in files]
        for file in files:
            file.unlink()
        return reports

    def empty_engine(self):
        for found in self.labelled():
            self.engine.remove_container(found["Id"])
        for found in self.labelled("volumes"):
            self.engine.remove_volume(found["Name"])

    def close(self):
        for child in self.children:
            child.kill()
            child.communicate()
        used = [ws for ws in lookup.recorded(self.home) if ws.engine]
        if used:
            self.sg("stop", "--all", code=None)
        if used or self.home.owner_file.exists():
            self.empty_engine()
        for ws in used:
            log = ws.paths.supervisor_log
            assert not log.exists() or "Traceback" not in log.read_text(), log.read_text()
        reports = self.take_crash_reports()
        assert not reports, reports
        remove_tree(self.root)


def committing(name):
    """A script for an agent."""
    return f"echo {name} >{name}; git add {name}; git commit -qm 'agent {name}' {name}"
