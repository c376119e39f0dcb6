"""The manual's CI job takes an issue to a pull request."""

import re

import yaml
from support.github import GitHub
from support.machine import ROOT
from support.world import committing


def test_the_job_of_the_manual(world, model, closing):
    page = (ROOT / "docs/scripts.md").read_text()
    workflow, script, policy = re.findall(r"^```\w+\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    variables = yaml.safe_load(workflow)["jobs"]["agent"]["env"]
    world.commit({".github/agent.sh": script, variables["SANDGATE_POLICY"]: policy})
    world.git("config", "--global", "--remove-section", "user")
    github, api = closing(GitHub(world)), model(committing("fixed"), "--marker", "A body")
    world.configure(secrets={"anthropic": {"upstream": api.url}})
    given = {"ISSUE": "7", "CHECK": "test -e fixed", "ANTHROPIC_API_KEY": api.KEY}
    given["SANDGATE_POLICY"] = variables["SANDGATE_POLICY"]
    assert {*given, "GH_TOKEN"} == set(variables)

    world.run("bash", ".github/agent.sh", env=given)
    (opened,) = github.pull_requests
    assert (opened["title"], opened["headRefName"]) == ("Resolve #7", "agent/issue-7")
    assert github.subjects("agent/issue-7")[0] == "agent fixed"
    assert any(request["markers"]["A body"] for request in api.requests)
    (start,) = (e for e in world.sg("audit", "--json").json["events"] if e["event"] == "start")
    assert start["policies"] == [str(world.repo / variables["SANDGATE_POLICY"])]
