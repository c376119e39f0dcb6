"""Checks that a GitHub API request only reads permitted issues, pull requests and CI runs. Pure.

The token can see far more than the permitted repositories, and a GraphQL query can lead from any
object to any other. So this module lists what may be asked for, and refuses the rest.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

import graphql
from graphql.language import (
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    InlineFragmentNode,
    OperationDefinitionNode,
    SelectionSetNode,
)

from sandgate.base.serialization import Json

# The REST paths below /repos/OWNER/NAME that may be read. The repository itself is left out,
# because its reply holds a token for cloning. So are an issue's timeline, parent and sub-issues,
# because they quote other repositories.
_READABLE = (
    r"(issues|pulls)(/\d+)?(/(comments|reviews|files|commits|labels|requested_reviewers)(/\d+)?)*",
    r"(labels|milestones)(/([\w.@+:-]|%20)+)?",
    r"(check-runs|check-suites|actions/(runs|jobs|workflows))(/[\w.@+-]+)*",
    r"commits/\w+/(status|statuses|check-runs)",
)
_REST = re.compile(rf"/repos/([\w.-]+/[\w.-]+)/({'|'.join(_READABLE)})", re.ASCII)
_HARMLESS_PATHS = ("", "/", "/meta", "/rate_limit")
_MAX_TOKENS = 10_000

_WRAPPERS = {"nodes", "edges", "node", "pageInfo"}
# GraphQL fields that stay within one repository, so that their contents may be read.
_CONTENTS = _WRAPPERS | {
    *("issue", "issues", "issueOrPullRequest", "pullRequest", "pullRequests", "comments"),
    *("reviews", "latestReviews", "reviewRequests", "reviewThreads", "reactionGroups", "files"),
    *("commits", "commit", "mergeCommit", "potentialMergeCommit", "authors", "autoMergeRequest"),
    *("statusCheckRollup", "contexts", "checkSuite", "workflowRun", "workflow"),
    *("checkRunCountsByState", "statusContextCountsByState", "subIssuesSummary"),
    *("baseRef", "defaultBranchRef", "branchProtectionRule", "milestone", "milestones"),
    *("labels", "issueType", "projectItems", "projectCards", "fieldValueByName"),
}
# GraphQL fields that can lead out of the repository. Only the identifying fields in _NAMES may be
# read from them.
_REFERENCES = {
    *("author", "owner", "user", "users", "assignees", "assignedActors", "mergedBy", "enabledBy"),
    *("requestedReviewer", "organization", "app", "project", "column"),
    *("repository", "headRepository", "headRepositoryOwner", "parent"),
    *("closingIssuesReferences", "closedByPullRequestsReferences"),
    *("subIssues", "blockedBy", "blocking"),
}
_NAMES = {
    *("__typename", "id", "databaseId", "login", "name", "nameWithOwner", "slug", "url"),
    *("number", "title", "state", "totalCount", "hasNextPage", "endCursor", "cursor"),
}
_PAGING = {"first", "last", "after", "before"}
_SECRETS = {"tempCloneToken"}


class QueryRefused(Exception):
    """The request may not be made with the GitHub key. The message says why."""


def check_path(method: bytes, path: str, repositories: Collection[str]) -> None:
    """Raises QueryRefused unless this REST request may be made.

    `path` must have no query string, and `repositories` must be in lower case.
    """
    if method not in (b"GET", b"HEAD"):
        raise QueryRefused("the github key only reads")
    match = _REST.fullmatch(path)
    if path in _HARMLESS_PATHS:
        return
    if not match or ".." in path:
        raise QueryRefused("the github key reads only issues, pull requests and CI runs")
    require_repository(match[1], repositories)


def require_repository(name: str, repositories: Collection[str]) -> None:
    if name.lower() not in repositories:
        raise QueryRefused(f"secrets.github.repos does not name {name[:100]}")


def _check_search(arguments: Json, repositories: Collection[str]) -> None:
    """Raises QueryRefused unless the search is kept to the permitted repositories.

    GitHub searches the union of all `repo:` and `org:` qualifiers, so each must be permitted. A
    qualifier in quotes is only text to GitHub, so it does not count.
    """
    text = str(arguments.get("query"))
    words = re.sub(r'"[^"]*"', '""', text)
    named = re.findall(r"(?:^| )repo:(\S+)", words)
    widens = re.search(r"\b(OR|NOT)\b|(?i:\b(org|user|owner):)|\\", words) or "\\" in text
    is_counted = len(named) == len(re.findall(r"(?i)repo:", words))
    if not str(arguments.get("type")).startswith("ISSUE") or not named or widens or not is_counted:
        raise QueryRefused(
            "a search must be for issues or pull requests, with repo: and without OR"
        )
    for name in named:
        require_repository(name, repositories)


class _QueryChecker:
    def __init__(self, document: graphql.DocumentNode, repositories: Collection[str]) -> None:
        self.node_ids: set[str] = set()
        self._repositories = repositories
        self._fragments: dict[str, list[SelectionSetNode]] = {}
        for part in document.definitions:
            if isinstance(part, FragmentDefinitionNode):
                self._fragments.setdefault(part.name.value, []).append(part.selection_set)
        self._steps = 0

    def _fields(self, selections: SelectionSetNode | None) -> Iterator[FieldNode]:
        for selection in selections.selections if selections else ():
            self._steps += 1
            if self._steps > _MAX_TOKENS:  # Fragments can multiply each other, or form a cycle.
                raise QueryRefused("the query is too large")
            if isinstance(selection, FieldNode):
                yield selection
            elif isinstance(selection, InlineFragmentNode):
                yield from self._fields(selection.selection_set)
            elif isinstance(selection, FragmentSpreadNode):
                for fragment in self._fragments.get(selection.name.value, ()):
                    yield from self._fields(fragment)

    def _check_reference(self, field: FieldNode) -> None:
        if any(argument.name.value not in _PAGING for argument in field.arguments or ()):
            raise QueryRefused(f"the github key cannot choose a `{field.name.value}` there")
        for inner in self._fields(field.selection_set):
            if inner.name.value in _WRAPPERS | _REFERENCES:
                self._check_reference(inner)
            elif inner.selection_set or inner.name.value not in _NAMES:
                raise QueryRefused(
                    f"the github key cannot read `{field.name.value}.{inner.name.value}`"
                )

    def _check_contents(self, field: FieldNode) -> None:
        for inner in self._fields(field.selection_set):
            name = inner.name.value
            if name in _REFERENCES:
                self._check_reference(inner)
            elif name in _CONTENTS:
                self._check_contents(inner)
            elif inner.selection_set or name in _SECRETS:
                raise QueryRefused(f"the github key cannot read `{name}`")

    def _check_root(self, field: FieldNode, variables: Json) -> None:
        name, given = field.name.value, field.arguments or ()
        arguments = {
            a.name.value: graphql.value_from_ast_untyped(a.value, variables) for a in given
        }
        if len(arguments) < len(given):
            raise QueryRefused("the query repeats an argument")
        if name in ("__type", "__schema", "__typename", "rateLimit"):
            return
        if name == "viewer":
            self._check_reference(field)
            return
        if name == "repository":
            named = f"{arguments.get('owner')}/{arguments.get('name')}"
            require_repository(named, self._repositories)
        elif name == "search":
            _check_search(arguments, self._repositories)
        elif name == "node":
            self.node_ids.add(str(arguments.get("id")))
        else:
            raise QueryRefused(f"the github key cannot read `{name}`")
        self._check_contents(field)

    def check(self, operation: OperationDefinitionNode, given: Json) -> None:
        if operation.operation is not graphql.OperationType.QUERY:
            raise QueryRefused("the github key only reads")
        defaults = {
            each.variable.name.value: graphql.value_from_ast_untyped(each.default_value)
            for each in operation.variable_definitions or ()
            if each.default_value
        }
        for field in self._fields(operation.selection_set):
            self._check_root(field, defaults | given)


def check_query(query: str, variables: Json, repositories: Collection[str]) -> set[str]:
    """Raises QueryRefused unless this GraphQL query may be made.

    Returns the ids in the query's `node(id: ...)` fields. The caller must check those, since only
    GitHub can say which repository each belongs to.
    """
    try:
        document = graphql.parse(query, max_tokens=_MAX_TOKENS)
        checker = _QueryChecker(document, repositories)
        for part in document.definitions:
            if isinstance(part, OperationDefinitionNode):
                checker.check(part, variables)
    except (graphql.GraphQLError, RecursionError, ValueError):
        raise QueryRefused("the query cannot be read") from None
    return checker.node_ids
