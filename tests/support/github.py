"""A stand-in for GitHub: a bare repository, and as much of the API as `push --pr` makes `gh` use.

The real `gh` reaches it through a Unix socket, and git through a script in place of ssh.
"""

import json
import re
import shutil
import socketserver
import threading

from support.servers import Site
from support.world import require

HOST = "github.localhost"
OWNER = {"id": "U1", "login": "acme"}
REPOSITORY = {
    "owner": OWNER,
    "viewerPermission": "WRITE",
    "defaultBranchRef": {"name": "main"},
}


class Api(Site):
    disable_nagle_algorithm = False

    def do_POST(self):
        asked = json.loads(self.body())
        name = re.search(r"(?:query|mutation) (\w+)", asked["query"])[1]
        if name == self.server.failing:
            self.reply(b'{"message": "Bad Gateway"}', 502, Content_Type="application/json")
            return
        named = re.search(r'name: "(\w+)"', asked["query"])
        data = self.server.answer(name, asked.get("variables") or {}, named and named[1])
        self.reply(json.dumps({"data": data}).encode(), Content_Type="application/json")


class GitHub(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, world):
        require(shutil.which("gh", path=world.env["PATH"]), "gh")
        super().__init__(str(world.root / "github.sock"), Api)
        self.world, self.pull_requests, self.failing = world, [], None
        self.comments, self.issue = {}, {"title": "A title", "body": "A body"}
        world.program("fake-ssh", f'cd {world.root}/github && exec sh -c "$2"')
        world.git("config", "--global", "core.sshCommand", world.root / "bin/fake-ssh")
        world.git("config", "--global", "ssh.variant", "simple")
        self.bare = self.add(world.repo)
        config = {".config/gh/config.yml": f"version: 1\nhttp_unix_socket: {self.server_address}\n"}
        world.write(config, world.user_home)
        world.env |= {"GH_HOST": HOST, "GH_TOKEN": "made-up", "GH_TELEMETRY": "false"}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def add(self, original):
        world, bare = self.world, self.world.root / f"github/acme/{original.name}.git"
        world.git("clone", "-q", "--bare", original, bare)
        world.git("remote", "add", "origin", f"git@{HOST}:acme/{original.name}.git", cwd=original)
        world.git("push", "-qu", "origin", "main", cwd=original)
        return bare

    def git(self, *argv, repository="project", **options):
        return self.world.git(*argv, cwd=self.bare.with_stem(repository), **options)

    def subjects(self, branch):
        return self.world.subjects(self.bare, branch)

    def answer(self, query, variables, named):
        if query == "PullRequestCreate":
            return {"createPullRequest": {"pullRequest": self.open(variables["input"])}}
        if query == "CommentCreate":
            given = variables["input"]
            self.comments.setdefault(given["subjectId"], []).append(given["body"])
            return {"addComment": {"commentEdge": {"node": {"url": f"http://{HOST}/comment"}}}}
        if query == "IssueByNumber":
            issue = {"__typename": "Issue", "number": variables["number"], **self.issue}
            return {"repository": {"hasIssuesEnabled": True, "issue": issue}}
        if query == "PullRequestByNumber":
            return {"repository": {"pullRequest": self.pull_requests[variables["pr_number"] - 1]}}
        name = variables.get("repo") or variables.get("name") or named or "project"
        branch = variables.get("headBranch") or variables.get("headRefName")
        nodes = [
            found
            for found in reversed(self.pull_requests)
            if (found["repositoryId"], found["headRefName"]) == (name, branch)
        ]
        for found in nodes:
            if found["state"] == "OPEN":
                found["headRefOid"] = self.git("rev-parse", branch, repository=name)
        listing = {"totalCount": len(nodes), "nodes": nodes, "pageInfo": {"hasNextPage": False}}
        repository = REPOSITORY | {"id": name, "name": name}
        return {
            "repository": repository | {"pullRequests": listing},
            "repo_000": repository,
            "viewer": OWNER,
        }

    def open(self, given):
        number, name = len(self.pull_requests) + 1, given.get("repositoryId", "project")
        self.pull_requests.append(
            given
            | {
                "id": f"P{number}",
                "number": number,
                "url": f"http://{HOST}/acme/{name}/pull/{number}",
                "state": "OPEN",
                "headRefOid": self.git("rev-parse", given["headRefName"], repository=name),
                "repositoryId": name,
                "headRepositoryOwner": OWNER,
                "isCrossRepository": False,
                "mergeCommit": None,
            }
        )
        return self.pull_requests[-1]

    def squash_merge(self, number):
        """As its button does, which also deletes the branch."""
        found = self.pull_requests[number - 1]
        into, branch = found["baseRefName"], found["headRefName"]
        tree = self.git("merge-tree", "--write-tree", into, branch)
        commit = self.git("commit-tree", tree, "-p", into, "-m", f"{found['title']} (#{number})")
        found |= {"state": "MERGED", "mergeCommit": {"oid": commit}}
        found["headRefOid"] = self.git("rev-parse", branch)
        self.git("update-ref", f"refs/heads/{into}", commit)
        self.git("branch", "-D", branch)

    def close(self):
        self.shutdown()
        self.server_close()
