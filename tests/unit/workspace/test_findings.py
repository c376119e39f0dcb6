"""Which changes are flagged, and which are left alone."""

import pytest

from sandgate.git.objects import Change, TreeEntry
from sandgate.workspace.review.findings import Project, examine

TOKEN = "ghp_" + "a1B2" * 9


def kinds(path, new="", old=None, mode="100644"):
    change = Change(path, None if old is None else TreeEntry("100644", "a"), TreeEntry(mode, "b"))
    return {
        found.kind
        for found in examine(
            change,
            (old or "").encode(),
            new.encode(),
            Project(registries=["https://packages.test"]),
        )
    }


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
        ("install-script", ["pyproject.toml", '[build-system]\nbuild-backend = "new"', ""]),
        ("install-script", ["Gemfile", 'gem "a"\nsystem("x")', 'gem "a"']),
        ("install-script", ["Gemfile", 'gem "a", github: "x/y"', ""]),
        ("install-script", ["build.gradle.kts", 'exec { commandLine("x") }', ""]),
        ("install-script", ["pom.xml", "<plugin><artifactId>x</artifactId></plugin>", ""]),
        ("install-script", ["a.csproj", '<Import Project="x.targets" />', ""]),
        ("dependency", ["package.json", '{"dependencies": {"a": "https://x.test/a.tgz"}}', "{}"]),
        ("dependency", ["package.json", '{"devDependencies": {"a": "someone/a#main"}}', "{}"]),
        ("dependency", ["package-lock.json", '{"a": {"resolved": "https://x.test/a.tgz"}}', "{}"]),
        ("dependency", ["yarn.lock", 'a@1:\n  resolved "https://x.test/a.tgz"', ""]),
        ("dependency", ["requirements.txt", "--extra-index-url https://x.test/simple", ""]),
        (
            "dependency",
            ["pyproject.toml", '[project]\ndependencies = ["a @ https://x.test/a"]', ""],
        ),
        ("dependency", ["Cargo.toml", '[dependencies]\na = {git = "https://x.test/a"}', ""]),
        ("dependency", ["go.mod", "replace a => x.test/a v1.0.0", ""]),
        ("dependency", ["composer.json", '{"repositories": [{"url": "https://x.test"}]}', "{}"]),
        ("agent-instructions", ["api/CLAUDE.md"]),
        ("agent-instructions", [".github/copilot-instructions.md"]),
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
        [
            "pyproject.toml",
            '[project]\ndependencies = ["a"]\n[project.urls]\nx = "https://x.test"',
            "",
        ],
        [
            "package.json",
            '{"homepage": "https://x.test", "dependencies": {"a": "npm:@b/c@1"}}',
            "{}",
        ],
        [
            "package-lock.json",
            '{"a": {"resolved": "https://packages.test/a.tgz", "funding": {"url": "https://x.test"}}}',
            "{}",
        ],
        ["requirements.txt", "a==1  # see https://x.test", ""],
        ["Cargo.toml", '[package]\nrepository = "https://x.test"\n[dependencies]\na = "1"', ""],
        ["Gemfile", 'group :test do\n  gem "a", "~> 1.0", require: false # why\nend', ""],
        ["build.gradle", "dependencies {\n  implementation 'a:b:1'\n}", ""],
        ["pom.xml", "<dependency><artifactId>x</artifactId></dependency>", ""],
        ["a.csproj", '<PackageReference Include="A" Version="1" />', ""],
        ["go.mod", "require x.test/a v1.0.0\nreplace b => ../b", ""],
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
