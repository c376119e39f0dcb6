"""Which changes are flagged, and which are left alone."""

import pytest

from sandgate.config.globs import Globs
from sandgate.git.objects import Change, Entry
from sandgate.workspace.review.findings import examine

TOKEN = "ghp_" + "a1B2" * 9


def kinds(path, new="", old=None, mode="100644"):
    change = Change(path, None if old is None else Entry("100644", "a"), Entry(mode, "b"))
    return {found.kind for found in examine(change, (old or "").encode(), new.encode(), Globs([]))}


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("git-hook", [".husky/pre-commit"]),
        ("git-hook", [".pre-commit-config.yaml"]),
        ("ide", ["web/.VSCode/tasks.json"]),
        ("ide", [".idea/workspace.xml"]),
        ("shell", [".envrc"]),
        ("ci", [".github/workflows/test.yml"]),
        ("install-script", ["package.json", '{"scripts": {"postinstall": "x"}}', "{}"]),
        (
            "install-script",
            [
                "package.json",
                '{"scripts": {"prepare": "npm run b", "b": "x"}}',
                '{"scripts": {"prepare": "npm run b", "b": "y"}}',
            ],
        ),
        ("install-script", ["package.json", "{not json", "{}"]),
        ("install-script", ["pyproject.toml", '[build-system]\nbackend-path = ["."]', ""]),
        ("install-script", ["setup.py"]),
        ("agent-config", [".claude/settings.json"]),
        ("agent-config", [".mcp.json"]),
        ("agent-config", [".qwen/settings.json"]),
        ("agent-config", [".pi/extensions/hook.ts"]),
        ("agent-config", [".github/copilot/settings.json"]),
        ("sandgate", [".sandgate.yml"]),
        ("git-attributes", ["src/.gitattributes"]),
        ("git-modules", [".gitmodules"]),
        ("lfs-config", [".lfsconfig"]),
        ("executable", ["run", "", "", "100755"]),
        ("link", ["a/b", "../../x", None, "120000"]),
        ("link", ["a", "/etc/passwd", None, "120000"]),
        ("link", ["a", "here/../x", None, "120000"]),
        ("link", ["a", ".git/config", None, "120000"]),
        ("repository", ["sub", "", None, "160000"]),
        ("repository", ["bare/HEAD", "ref: refs/heads/main\n"]),
        ("secret", ["a.py", f"token = '{TOKEN}'"]),
        ("secret", ["id_ed25519"]),
        ("invisible", ["a.py", "if admin: \u202e"]),
        ("invisible", ["a.md", "hi\U000e0041"]),
        ("invisible", ["a.js", "is\u200dAdmin"]),
        ("invisible", ["a\x1b[2J"]),
        ("binary", ["a.js", "//\0\nrun()", "run()"]),
    ],
)
def test_flagged(kind, change):
    assert kinds(*change) == {kind}


@pytest.mark.parametrize(
    "change",
    [
        ["src/hooks/useThing.ts", "export {}"],
        [
            "package.json",
            '{"scripts": {"test": "x"}, "dependencies": {"a": "2"}}',
            '{"scripts": {}}',
        ],
        ["pyproject.toml", '[project]\nname = "x"', ""],
        [".github/ISSUE_TEMPLATE/bug.md"],
        [".env.example", "KEY="],
        ["logo.png", "\x89PNG\0\0"],
        ["docs/link", "../README.md", None, "120000"],
        ["README.md", "\ufeffcafé 👨\u200d👩\u200d👧 ❤\ufe0f می\u200cخواهم"],
        ["a.py", f"{TOKEN}\n\u202e\nnew", f"{TOKEN}\n\u202e"],
        ["a.py", "AKIAIOSFODNN7EXAMPLE -----BEGIN PRIVATE KEY-----'"],
    ],
)
def test_ordinary(change):
    assert kinds(*change) == set()
