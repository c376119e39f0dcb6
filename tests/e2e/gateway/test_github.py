"""The real `gh` and git inside, with a scoped key, against a stand-in for GitHub Enterprise."""

import io
import json
import re
import zipfile

import pytest
from support.servers import GitServer
from support.shared import BUILD_ENV

PAGE = {"totalCount": 1, "pageInfo": {"hasNextPage": False}}
ITEM = {"id": "OURS", "number": 1, "title": "It breaks", "body": "On Mondays", "state": "OPEN"}
CHECK = {"__typename": "CheckRun", "name": "unit", "status": "COMPLETED", "conclusion": "SUCCESS"}
CHECKS = {"nodes": [{"commit": {"statusCheckRollup": {"contexts": {"nodes": [CHECK]}}}}]}
JOB = {
    "id": 8,
    "run_id": 7,
    "name": "unit",
    "status": "completed",
    "steps": [{"name": "test", "number": 1}],
}


class Hub(GitServer):
    def json(self, value):
        self.reply(json.dumps(value).encode(), Content_Type="application/json")

    def graphql(self, query, variables):
        if "RepositoryOf" in query:
            name = "acme/project" if variables["id"] == "OURS" else "acme/secret"
            return {"node": {"repository": {"nameWithOwner": name}}}
        if "__type(" in query:
            return {alias: {"fields": []} for alias in re.findall(r"(\w+): ?__type\(", query)}
        if "projectItems" in query:
            return {"repository": {}}
        if "comments(first: 100, after" in query or "node(id" in query:
            return {"node": {"statusCheckRollup": CHECKS}}
        listing, issue = PAGE | {"nodes": [ITEM]}, ITEM | {"__typename": "Issue"}
        found = {"hasIssuesEnabled": True, "issues": listing, "pullRequests": listing}
        repository = found | {"issue": issue, "pullRequest": ITEM, "id": "R", "name": "project"}
        return {"repository": repository, "search": PAGE | {"nodes": [ITEM]}}

    def do_GET(self):
        if not self.path.startswith(("/api/", "/storage/")):
            return super().do_GET()
        body, path = self.body(), self.path.partition("?")[0]
        self.server.calls.append((self.command, path, body.decode(), self.headers["Authorization"]))
        if path == "/api/graphql":
            asked = json.loads(body)
            return self.json({"data": self.graphql(asked["query"], asked["variables"])})
        if path.endswith("/logs"):
            return self.reply(
                b"", 302, Location=f"{self.server.storage.url}/storage/logs.zip?sig=1"
            )
        if path.startswith("/storage/"):
            packed = io.BytesIO()
            with zipfile.ZipFile(packed, "w") as archive:
                archive.writestr("unit/1_test.txt", "3 tests failed")
            return self.reply(packed.getvalue())
        jobs = f"{self.server.url}/api/v3/repos/acme/project/actions/runs/7/jobs"
        run = {"id": 7, "status": "completed", "workflow_id": 1, "jobs_url": jobs, "name": "CI"}
        return self.json(run | {"jobs": [JOB], "total_count": 1, "installed_version": "3.16.0"})

    do_POST = do_PATCH = do_PUT = do_DELETE = do_GET


@pytest.fixture
def hub(world, web, tls):
    hub, storage = web("127.0.0.1", handler=Hub, tls=tls), web(handler=Hub, tls=tls)
    hub.root, hub.storage, hub.calls, storage.calls = world.root, storage, [], []
    for name in ("project", "other", "secret"):
        world.git("clone", "-q", "--bare", world.repo, world.root / f"acme/{name}.git")
    world.git("remote", "add", "origin", f"{hub.url}/acme/project.git")
    world.env |= BUILD_ENV
    return hub


def test_gh_reads_this_repository_and_changes_nothing(world, hub):
    world.configure(
        network={"forward": [f"{hub.port}:{hub.rule}"]}
    )  # gh uses no proxy for loopback.
    world.configure(
        secrets={"github": {"from_command": "echo token", "upstream": hub.url, "api": "read"}}
    )
    reads = {
        "issue list": "It breaks",
        "issue list --search monday --label bug": "It breaks",
        "issue view 1": "On Mondays",
        "issue view 1 --json comments,title": "It breaks",
        "pr list": "It breaks",
        "pr view 1": "On Mondays",
        "pr checks 1": "unit",
        "run view 7 --log": "3 tests failed",
    }
    for command, expected in reads.items():
        assert expected in world.agent(f"gh {command}"), command
    assert world.sg("net", "log", "--denied").stdout == ""
    assert {key for *_, key in hub.calls} == {"token token"} and hub.storage.calls[0][3] is None

    for command in (
        "issue comment 1 --body hello",
        "issue close 1",
        "api -X DELETE repos/acme/project",
        f"issue list -R {hub.rule}/acme/secret",
        "api repos/acme/secret/issues",
        "api user/repos",
        """api graphql -f query='{ node(id: "THEIRS") { ... on Issue { body } } }'""",
    ):
        assert "Sandgate refused" in world.agent(f"gh {command} 2>&1", code=1), command
    assert {(method, path) for method, path, *_ in hub.calls if method != "GET"} == {
        ("POST", "/api/graphql")
    }
    assert not any("mutation" in body or "secret" in path + body for _, path, body, _ in hub.calls)


def test_git_keeps_to_the_named_repositories_and_branches(world, hub):
    key = {
        "from_command": "echo token",
        "upstream": hub.url,
        "push": ["agent/*"],
        "repos": ["acme/other"],
    }
    world.configure(secrets={"github": key})
    project = f"{hub.url}/acme/project.git"
    world.agent(f"git ls-remote {hub.url}/acme/other; ! git ls-remote {hub.url}/acme/secret.git")
    assert "repos does not name" in world.agent(
        "curl -s '127.0.0.1:7781/github/acme/secret.git/info/refs?service=git-upload-pack'"
    )
    hub.seen.clear()
    world.configure(network={"allow": [hub.rule]})
    world.sh(f"git ls-remote {hub.url}/acme/secret.git")
    assert set(hub.seen) == {None}
    world.agent("head -c 3M /dev/urandom >large; git add large; git commit -qm large; git tag v1")
    for refs in ("HEAD:main", "v1", "HEAD:refs/heads/agent/a HEAD:refs/heads/b", ":main"):
        assert "allows only agent/*" in world.agent(f"git push {project} {refs} 2>&1", code=1)
    world.agent(f"git push {project} HEAD:refs/heads/agent/fix")
    listed = world.git(
        "for-each-ref", "--format=%(refname) %(subject)", cwd=world.root / "acme/project.git"
    )
    assert listed.splitlines() == ["refs/heads/agent/fix large", "refs/heads/main first"]
