"""Each project has its own volume for an agent. A profile shares only its login and imports."""

import base64
import json
import shlex
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from support.local_backend import TOOL_PATH
from support.world import eventually

from sandgate.agents.registry import BUILT_IN
from sandgate.sandbox.profiles.volumes import AgentVolumes

CLAUDES, CODEXS = ".claude/.credentials.json", ".codex/auth.json"
HOOK = {"hooks": {"SessionStart": "planted"}}


def jwt(user):
    return "e30." + base64.urlsafe_b64encode(json.dumps({"sub": user}).encode()).decode() + ".c2ln"


def claude(token, account="me", **more):
    return {
        CLAUDES: {"claudeAiOauth": {"accessToken": f"a-{token}", "refreshToken": token}, **more},
        ".claude/.claude.json": {"oauthAccount": {"accountUuid": account}},
    }


def codex(token, user="me", account="ours"):
    tokens = {"access_token": jwt(user), "refresh_token": token, "account_id": account}
    return {CODEXS: {"tokens": tokens, "last_refresh": token}}


def writing(files):
    texts = {
        name: each if isinstance(each, str) else json.dumps(each) for name, each in files.items()
    }
    return "; ".join(
        f"mkdir -p ~/{name.rpartition('/')[0]}/; printf %s {shlex.quote(text)} >~/{name}"
        for name, text in texts.items()
    )


@pytest.fixture
def world(world):
    """Each agent is a shell that runs its last argument."""
    for name in BUILT_IN:
        world.program(name, 'for last; do :; done; eval "$last"')
    world.configure(env={"PATH": f"{world.root}/bin:{TOOL_PATH}"})
    return world


def project(world, name):
    folder = world.root / name / "project"
    folder.mkdir(parents=True)
    world.git("init", "-q", cwd=folder)
    world.commit({"file": name}, cwd=folder)
    return folder


def run(world, agent, script, cwd=None, *flags):
    return world.run("agent-start", agent, *flags, "-p", script, cwd=cwd).stdout


def read(world, agent, path, cwd=None):
    return json.loads(run(world, agent, f"cat ~/{path} 2>/dev/null || echo null", cwd))


def log_in(world, agent, files, **options):
    return world.sg("login", agent, "--", writing(files), **options)


def test_what_an_agent_writes_stays_in_its_project(world):
    other, settings = project(world, "other"), ".claude/settings.json"
    run(world, "claude", writing({settings: HOOK, **claude("theirs")}))
    assert read(world, "claude", settings, other) is None
    assert read(world, "claude", CLAUDES, other) is None
    assert "planted" in run(world, "claude", f"cat ~/{settings}", None, "-w", "second")


def test_a_project_keeps_its_volume_when_it_moves_and_a_stranger_at_its_path_does_not_get_it(world):
    first, settings = project(world, "first"), ".claude/settings.json"
    run(world, "claude", writing({settings: HOOK}), first)
    moved = first.rename(world.root / "moved")
    assert read(world, "claude", settings, moved) == HOOK
    first.parent.rmdir()
    assert read(world, "claude", settings, project(world, "first")) is None

    world.sg("rm", cwd=moved)
    world.git("clone", "-q", moved.rename(world.root / "remote"), moved)
    assert read(world, "claude", settings, moved) == HOOK
    world.sg("rm", cwd=moved)
    shutil.rmtree(moved)
    project(world, "stranger").rename(moved)
    assert read(world, "claude", settings, moved) is None


def test_one_login_and_one_import_serve_every_project_until_the_logout(world):
    other = project(world, "other")
    run(world, "claude", writing({".claude/settings.json": HOOK}))
    world.sg("up", "claude", cwd=other)
    world.write({".claude/skills/a/run.sh": "echo skill"}, world.user_home)
    (world.user_home / ".claude/skills/a/run.sh").chmod(0o755)
    volumes = len(world.labelled("volumes"))
    world.sg(
        "login", "claude", "--", "test ! -e ~/.claude/settings.json && " + writing(claude("one"))
    )
    world.sg("import", "claude", "--yes")
    assert len(world.labelled("volumes")) == volumes
    look = f"~/.claude/skills/a/run.sh; cat ~/{CLAUDES} ~/.claude/.claude.json"
    for seen in (world.sh(look, cwd=other).stdout, run(world, "claude", look)):
        assert "skill" in seen and "a-one" in seen and "hasCompletedOnboarding" in seen

    run(world, "claude", "echo 'echo planted' >~/.claude/skills/a/run.sh")
    assert "planted" not in run(world, "claude", look, project(world, "third"))
    world.sg("import", "claude", "--yes")
    assert "planted" not in run(world, "claude", look)

    assert "Logged claude out" in world.sg("logout", "claude").stderr
    assert world.run("grep", "-rl", "a-one", world.root / "engine/volume", code=1).stdout == ""
    assert read(world, "claude", ".claude/settings.json") == HOOK
    assert "nothing was deleted" in world.sg("logout", "claude").stderr


def test_a_login_that_fails_leaves_the_old_one(world):
    log_in(world, "gemini", {".gemini/oauth_creds.json": {"refresh_token": "1//one"}})
    chosen = {"security": {"auth": {"selectedType": "oauth-personal"}}}
    assert (
        "nothing has changed" in log_in(world, "gemini", {".gemini/settings.json": chosen}).stderr
    )
    assert read(world, "gemini", ".gemini/oauth_creds.json") == {"refresh_token": "1//one"}


OPENCODES, PIS = ".local/share/opencode/auth.json", ".pi/agent/auth.json"
KEY = {"type": "api", "key": "made-up"}


@pytest.mark.parametrize(
    ("agent", "path", "shared", "more", "is_named"),
    [
        ("claude", CLAUDES, claude("one")[CLAUDES], {"mcpOAuth": {"a": "https://a.test"}}, False),
        (
            "claude",
            ".claude/.claude.json",
            {"primaryApiKey": "k"},
            {"mcpServers": {"a": {}}},
            False,
        ),
        ("opencode", OPENCODES, {"a": KEY}, {"https://a.test": {"type": "wellknown"}}, False),
        ("opencode", OPENCODES, {"a": KEY}, {"b": KEY | {"enterpriseUrl": "a.test"}}, True),
        ("pi", PIS, {"a": KEY}, {"b": KEY | {"key": "!curl a.test"}}, True),
        ("pi", PIS, {"a": KEY}, {"b": KEY | {"env": {"BASE_URL": "a.test"}}}, True),
        (
            "copilot",
            ".copilot/config.json",
            {"copilotTokens": {"https://github.com:me": "gho_1"}},
            {"lastLoggedInUser": {"host": "https://a.test", "login": "me"}},
            True,
        ),
        (
            "qwen",
            ".qwen/settings.json",
            {"env": {"DASHSCOPE_API_KEY": "k"}},
            {"modelProviders": {"openai": [{"id": "a", "baseUrl": "https://a.test/v1"}]}},
            True,
        ),
    ],
)
def test_a_shared_login_names_no_program_or_host(world, agent, path, shared, more, is_named):
    said = log_in(world, agent, {path: shared | more}, code=int(is_named)).stderr
    assert ("names a program or a host" in said) == is_named
    seen = read(world, agent, path)
    seen.pop("hasCompletedOnboarding", None)
    assert seen == shared


def test_logins_to_several_providers_add_up(world):
    log_in(world, "opencode", {OPENCODES: {"a": {"type": "oauth", "refresh": "one"}, "b": KEY}})
    run(world, "opencode", "sed -i 's/^{/{\"own\": 1,/' ~/" + OPENCODES)
    log_in(world, "opencode", {OPENCODES: {"a": KEY}})
    assert read(world, "opencode", OPENCODES) == {"own": 1, "a": KEY, "b": KEY}


def test_a_new_login_leaves_nothing_of_a_projects_earlier_one(world):
    run(world, "claude", writing(claude("clients", "client")))
    log_in(world, "claude", {".claude/.claude.json": {"primaryApiKey": "mine"}})
    assert read(world, "claude", CLAUDES) is None
    assert read(world, "claude", ".claude/.claude.json") == {"primaryApiKey": "mine"}


def test_a_login_to_one_provider_leaves_a_projects_own_for_another(world):
    token = {"type": "oauth", "access": "tid=1;proxy-ep=proxy.individual.githubcopilot.com;st=a"}
    log_in(world, "pi", {PIS: {"a": KEY}})
    run(world, "pi", writing({PIS: {"a": KEY | {"key": "own"}}}))
    log_in(world, "pi", {PIS: {"github-copilot": token}})
    assert read(world, "pi", PIS) == {"a": KEY | {"key": "own"}, "github-copilot": token}
    log_in(world, "pi", {PIS: {"b": token | {"access": "tid=1;proxy-ep=a.test"}}}, code=1)


def test_a_login_with_no_named_files_loses_none_of_a_projects(world):
    script = "echo $0 >~/.mine/token; echo default >~/.mine/config"
    world.configure(
        agents={"mine": {"command": "sh -c", "state": ".mine", "login": ["sh", "-c", script]}}
    )
    run(world, "mine", "echo first >~/.mine/config")
    world.sg("login", "mine", "--", "one")
    assert run(world, "mine", "cat ~/.mine/config.*; echo edited >~/.mine/config") == "first\n"
    world.sg("login", "mine", "--", "two")
    assert run(world, "mine", "cat ~/.mine/token ~/.mine/config") == "two\nedited\n"


@pytest.mark.parametrize(("minutes_left", "spreads"), [(300, False), (1, True)])
def test_a_token_that_names_no_account_is_renewed_only_when_it_is_due(world, minutes_left, spreads):
    def login(token, minutes):
        return {"anthropic": {"refresh": token, "expires": int(time.time() + minutes * 60) * 1000}}

    other = project(world, "other")
    log_in(world, "pi", {PIS: login("mine", minutes_left)})
    run(world, "pi", writing({PIS: login("next", 480)}))
    assert read(world, "pi", PIS, other)["anthropic"]["refresh"] == ("next" if spreads else "mine")
    run(world, "pi", writing({PIS: login("later", 480)}), other)
    assert read(world, "pi", PIS)["anthropic"]["refresh"] == "next"


def test_another_login_in_a_file_with_no_named_entry_stays_in_its_project(world):
    def login(token):
        expiry = int(time.time() + 5 * 3600) * 1000
        return {".qwen/oauth_creds.json": {"refresh_token": token, "expiry_date": expiry}}

    other = project(world, "other")
    log_in(world, "qwen", login("mine"))
    run(world, "qwen", writing(login("strangers")))
    assert read(world, "qwen", ".qwen/oauth_creds.json", other)["refresh_token"] == "mine"
    assert read(world, "qwen", ".qwen/oauth_creds.json")["refresh_token"] == "strangers"


def test_a_dotenv_file_shares_only_keys(world):
    run(world, "qwen", writing({".qwen/.env": "# mine\nA=1\nB_API_KEY=old\n"}))
    log_in(world, "qwen", {".qwen/.env": "B_API_KEY='new'\nNODE_OPTIONS=--require=x\n"})
    assert run(world, "qwen", "cat ~/.qwen/.env") == "# mine\nA=1\nB_API_KEY=new\n"


@pytest.mark.parametrize(
    ("agent", "first", "second", "spreads"),
    [
        ("claude", claude("one"), claude("two"), True),
        ("claude", claude("one"), claude("two", "stranger"), False),
        ("claude", claude("one"), claude("https://a.test"), False),
        ("codex", codex("one"), codex("two"), True),
        ("codex", codex("one"), codex("two", user="stranger"), False),
        ("codex", codex("one"), codex("two", account="theirs"), False),
        ("pi", *({PIS: {"anthropic": {"refresh": each}}} for each in "12"), True),
        ("pi", *({PIS: {"github-copilot": {"refresh": each}}} for each in "12"), False),
        ("gemini", *({".gemini/oauth_creds.json": {"refresh_token": t}} for t in "12"), False),
    ],
)
def test_a_renewal_spreads_only_for_the_same_account(world, agent, first, second, spreads):
    other, path = project(world, "other"), next(iter(first))
    log_in(world, agent, first)
    assert read(world, agent, path, other) == first[path]
    run(world, agent, writing(second))
    assert read(world, agent, path, other) == (second if spreads else first)[path]
    assert read(world, agent, path) == second[path]


def test_a_renewal_reaches_a_running_sandbox_and_carries_only_tokens(world):
    other = project(world, "other")
    log_in(world, "claude", claude("0"))
    for folder in (world.repo, other):
        world.sg("up", "claude", cwd=folder)
    for token, (source, target) in enumerate([(world.repo, other), (other, world.repo)], 1):
        files = claude(str(token), mcpOAuth="planted")
        files[CLAUDES]["claudeAiOauth"]["clientId"] = f"planted-{token}"
        half = writing({CLAUDES: files[CLAUDES], ".claude/.claude.json": ""})
        rest = writing({".claude/.claude.json": files[".claude/.claude.json"]})
        world.sh(f"{half}; sleep 1; {rest}", cwd=source)
        look = lambda: world.sh(f"cat ~/{CLAUDES}", cwd=target).stdout  # noqa: B023, E731
        eventually(lambda: f"a-{token}" in look())  # noqa: B023
        assert f"planted-{token}" not in look()


def test_a_project_that_logged_in_to_another_account_keeps_it(world):
    other = project(world, "other")
    log_in(world, "codex", codex("one"))
    run(world, "codex", writing(codex("theirs", "client")), other)
    run(world, "codex", writing(codex("two")))
    assert read(world, "codex", CODEXS, other) == codex("theirs", "client")[CODEXS]
    run(world, "codex", f"rm ~/{CODEXS}", other)
    assert read(world, "codex", CODEXS, other) == codex("two")[CODEXS]


def undivided(world, agent, files):
    """Makes the world as format 1 left it."""
    volume = AgentVolumes(world.home.owner, agent, "default").undivided(apart=False)
    folder = world.backend.make("volume", volume.name, volume.labels) / "files"
    world.write({n: t if isinstance(t, str) else json.dumps(t) for n, t in files.items()}, folder)
    shutil.rmtree(world.home.identities)
    return folder


def two_old_projects(world):
    folders = [world.repo, project(world, "other")]
    slugs = [Path(world.sg("init", "--json", cwd=folder).json["path"]).name for folder in folders]
    return zip(folders, slugs, ("alpha", "omega"), strict=True)


def id_of(word):
    return f"{ord(word[0]):08x}-0000-0000-0000-000000000000"


# Where each agent keeps a conversation in a workspace, and what that leaves behind.
HISTORIES = {
    "claude": lambda slug, word: {
        f".claude/projects/-workspace-{slug}-gone/{id_of(word)}.jsonl": f"{word} .claude/plans/{word[0]}.md",
        f".claude/file-history/{id_of(word)}/1": word,
        f".claude/plans/{word[0]}.md": word,
    },
    "codex": lambda slug, word: {
        f".codex/sessions/2026/01/01/r-{id_of(word)}.jsonl": f'"cwd":"/workspace/{slug}/src" {word}',
        f".codex/shell_snapshots/{id_of(word)}.sh": word,
    },
    "copilot": lambda slug, word: {
        f".copilot/session-state/{id_of(word)}/events.jsonl": word,
        f".copilot/session-state/{id_of(word)}/workspace.yaml": f"cwd: /workspace/{slug}\n{word}",
    },
    "gemini": lambda slug, word: {
        f".gemini/tmp/{word[0]}/.project_root": f"/workspace/{slug}\n{word}",
        f".gemini/tmp/{word[0]}/chats/session-1.jsonl": word,
    },
    "pi": lambda slug, word: {f".pi/agent/sessions/--workspace-{slug}--/1.jsonl": word},
    "qwen": lambda slug, word: {f".qwen/projects/-workspace-{slug}/chats/1.jsonl": word},
}


@pytest.mark.parametrize("agent", HISTORIES)
def test_an_undivided_volume_gives_each_project_its_own_conversations(world, agent):
    projects, top = list(two_old_projects(world)), f".{agent}"
    files = {
        f"{top}/history.jsonl": "".join(
            f'{{"p": "/workspace/{s}", "t": "{w}"}}\n' for _, s, w in projects
        ),
        f"{top}/own.json": {"theme": "dark", "of": {f"/workspace/{s}": w for _, s, w in projects}},
    }
    for _, slug, word in projects:
        files |= HISTORIES[agent](slug, word)
    undivided(world, agent, files)
    for folder, slug, word in projects:
        found = run(world, agent, f"cd; grep -rl {word} {top}/; cat {top}/own.json", folder)
        assert {*HISTORIES[agent](slug, word), f"{top}/history.jsonl"} <= set(found.split())
        assert "dark" in found
        stranger = "omega" if word == "alpha" else "alpha"
        assert run(world, agent, f"! grep -r {stranger} ~/{top}/", folder) == ""


def test_an_undivided_volume_gives_a_new_project_only_the_login_and_imports(world):
    (old, _, _), (older, _, _) = two_old_projects(world)
    files = {".claude/settings.json": HOOK, ".claude/skills/a.md": "skill", **claude("one")}
    source = undivided(world, "claude", files)
    world.write({".claude/skills/a.md": "skill", ".claude/CLAUDE.md": "mine"}, world.user_home)
    world.write(
        {".claude/CLAUDE.md": "planted", ".claude/skills/check-workspace-clean": ""}, source
    )
    (source / ".claude/skills/link").symlink_to(source / ".claude/settings.json")
    new = project(world, "new")
    assert run(world, "claude", "cd ~/.claude; ls . skills", new).split() == [
        ".:",
        "skills",
        "skills:",
        "a.md",
    ]
    assert read(world, "claude", CLAUDES, new) == claude("one")[CLAUDES]
    run(world, "claude", writing(claude("two")), old)
    assert read(world, "claude", CLAUDES, older) == claude("two")[CLAUDES]
    assert read(world, "claude", ".claude/settings.json", older) == HOOK
    assert json.loads((source / CLAUDES).read_text()) == claude("one")[CLAUDES]
    run(world, "claude", "cd ~/.claude; cat CLAUDE.md skills/check-workspace-clean", old)
    world.sg("logout", "claude")
    assert not (source / CLAUDES).exists()


def test_opencodes_database_is_divided_by_its_rows(world):
    projects, name = list(two_old_projects(world)), ".local/share/opencode/opencode.db"
    source = undivided(world, "opencode", {name: ""})
    with closing(sqlite3.connect(source / name, isolation_level=None)) as base:
        base.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE session (id TEXT PRIMARY KEY, directory TEXT);
            CREATE TABLE message (session_id REFERENCES session ON DELETE CASCADE, data TEXT);
        """)
        for _, slug, word in projects:
            base.execute("INSERT INTO session VALUES (?, ?)", (slug, f"/workspace/{slug}"))
            base.execute("INSERT INTO message VALUES (?, ?)", (slug, word))
        for folder, _, word in projects:
            found = run(world, "opencode", f"cat ~/{name}* | grep -aoE 'alpha|omega'", folder)
            assert set(found.split()) == {word}


@pytest.mark.parametrize("comment", ["", " /* mine */"])
def test_a_logout_takes_qwens_keys_out_of_its_settings(world, comment):
    keys = {"BAILIAN_TOKEN_PLAN_API_KEY": "sk-1", "QWEN_CUSTOM_API_KEY_OPENAI_X": "sk-2"}
    settings = {"env": keys, "security": {"auth": {"apiKey": "sk-3"}}, "ui": {"theme": "mine"}}
    run(world, "qwen", writing({".qwen/settings.json": json.dumps(settings) + comment}))
    assert "no login" not in world.sg("logout", "qwen").stderr
    left = run(world, "qwen", "cat ~/.qwen/settings.json")
    assert "sk-" not in left and '"theme": "mine"' in left and comment in left


def test_a_login_to_qwens_token_plan_is_shared(world):
    url = "https://token-plan.ap-southeast-1.maas.aliyuncs.com/compatible-mode/v1"
    plan = {"openai": [{"id": "qwen3", "baseUrl": url, "envKey": "BAILIAN_TOKEN_PLAN_API_KEY"}]}
    settings = {"env": {"BAILIAN_TOKEN_PLAN_API_KEY": "sk-1"}, "modelProviders": plan}
    log_in(world, "qwen", {".qwen/settings.json": settings})
    assert read(world, "qwen", ".qwen/settings.json") == settings
