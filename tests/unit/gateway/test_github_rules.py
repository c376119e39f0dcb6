"""What the GitHub key may carry."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.gateway.credentials.providers.github import repositories_among
from sandgate.gateway.policy import git_push
from sandgate.gateway.policy.github_api import QueryRefused, check_path, check_query

OURS = {"acme/project"}
REPOSITORY = 'repository(owner: "Acme", name: "project")'


@pytest.mark.parametrize(
    "query",
    [
        f"{{ {REPOSITORY} {{ issues(first: 5) {{ nodes {{ body author {{ login }} }} }} }} }}",
        f"{{ {REPOSITORY} {{ ...a }} }} fragment a on Repository {{ parent {{ owner {{ login }} }} }}",
        'query($o: String = "acme") { repository(owner: $o, name: $name) { id } }',
        '{ search(type: ISSUE, query: "repo:acme/project label:\\"a OR b\\"") { nodes { title } } }',
        '{ viewer { login } __type(name: "Issue") { fields { name } } }',
    ],
)
def test_a_query_that_reads_this_repository_passes(query):
    assert check_query(query, {"name": "project"}, OURS) == set()


@pytest.mark.parametrize(
    "query",
    [
        "mutation { addStar(input: {}) { clientMutationId } }",
        "query a { viewer { login } } mutation b { x }",
        "subscription { x }",
        '{ a: repository(owner: "acme", name: "secret") { id } }',
        'query($name: String = "project") { repository(owner: "acme", name: $name) { id } }',
        '{ repository(owner: "acme", name: "secret", name: "project") { id } }',
        f'{{ {REPOSITORY} {{ owner {{ repository(name: "secret") {{ id }} }} }} }}',
        f"{{ {REPOSITORY} {{ parent {{ issues {{ nodes {{ body }} }} }} }} }}",
        f"{{ {REPOSITORY} {{ owner {{ ...u }} }} }} fragment u on User {{ gists {{ totalCount }} }}",
        f'{{ {REPOSITORY} {{ issues: object(expression: "HEAD:.env") {{ id }} }} }}',
        f"{{ {REPOSITORY} {{ tempCloneToken }} }}",
        "{ viewer { repositories { nodes { name } } } }",
        '{ resource(url: "https://github.com/acme/secret") { url } }',
        '{ search(type: REPOSITORY, query: "repo:acme/project") { nodes { id } } }',
        *(
            f'{{ search(type: ISSUE, query: "{words}") {{ nodes {{ id }} }} }}'
            for words in (
                "x",
                '\\"a repo:acme/project b\\"',
                "repo:acme/project OR x",
                "-repo:acme/project",
                "repo:acme/project org:acme",
                "repo:acme/project REPO:a/b",
            )
        ),
        "{ ...a } fragment a on Query { ...a }",
        "{" * 5000,
    ],
)
def test_any_other_is_refused(query):
    with pytest.raises(QueryRefused):
        check_query(query, {"name": "secret"}, OURS)


@pytest.mark.parametrize(
    "request_line",
    [
        "POST /repos/acme/project/issues",
        "GET /repos/acme/secret/issues",
        "GET /repos/acme/project/issues/../../secret",
        "GET /repos/acme/project/issues/%2e%2e/hooks",
        "GET /repos/acme/project/secret-scanning/alerts",
        "GET /repos/acme/project/actions/variables",
        "GET /repos/acme/project",
        "GET /repos/acme/project/issues/1/timeline",
        "GET /user/repos",
    ],
)
def test_rest_paths_outside_issues_and_ci_are_refused(request_line):
    check_path(b"GET", "/repos/acme/Project/actions/runs/1/logs", OURS)
    method, path = request_line.split()
    with pytest.raises(QueryRefused):
        check_path(method.encode(), path, OURS)


def test_the_projects_repository_is_read_from_its_remotes():
    remotes = {
        "remote.origin.url": "git@github.com:me/project.git",
        "remote.upstream.url": "https://user@github.com/acme/project/",
        "remote.other.url": "https://github.com.example/acme/secret",
    }
    assert repositories_among(remotes, "https://github.com") == ("acme/project", "me/project")


refs = st.from_regex(r"refs/(heads|tags)/(agent/)?[a-z]{1,5}", fullmatch=True)


@given(st.lists(refs, max_size=4), st.binary(max_size=20), st.data())
def test_every_ref_of_a_push_is_seen_and_none_before_all_are(names, pack, data):
    lines = [
        f"{'0' * 40} {'a' * 40} {name}" + "\0 atomic" * (not index)
        for index, name in enumerate(names)
    ]
    commands = "".join(f"{len(line) + 4:04x}{line}" for line in lines).encode() + b"0000"
    assert git_push.parse(commands + pack).refs == names
    assert git_push.parse(commands[: data.draw(st.integers(0, len(commands) - 1))]) is None
    for name in names:
        assert git_push.is_allowed(name, ["agent/*"]) == name.startswith("refs/heads/agent/")
