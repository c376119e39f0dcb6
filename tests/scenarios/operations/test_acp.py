"""`sandgate acp`, between a scripted editor and a stand-in agent."""

import json
import sys
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from support.editor import PUPPET, Editor
from support.machine import ROOT
from support.several import join, member
from support.world import eventually

from sandgate.operations.acp import markdown
from sandgate.operations.acp.places import Places
from sandgate.operations.diagnostics.verify import editor as routes

COMMIT = "sh('echo hi >made.txt; git add made.txt; git commit -qm Made')"


@pytest.fixture
def editor(world, tmp_path):
    (tmp_path / "puppet.py").write_text(PUPPET)
    world.configure(agents={"mine": {"acp": [sys.executable, str(tmp_path / "puppet.py")]}})
    return Editor(world, "mine")


def private_key():
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


def checkpoint_before(world, prompt):
    def found():
        listed = world.sg("rewind", "--list", "--json").json["checkpoints"]
        return [
            each["id"] for each in listed if (each["cause"], each["label"]) == ("prompt", prompt)
        ]

    return eventually(found)[0]


def error_of(editor, method, **params):
    return editor.reply(editor.begin(method, **params))["error"]["message"]


def test_every_route_reaches_an_editor_through_a_pipe_and_none_through_sandgate(world):
    stand_in = [sys.executable, str(ROOT / "container/commands/acp_probe.py")]
    world.configure(agents={"mine": {"acp": stand_in}})
    piped, bridged = (
        routes.converse(child.stdout.buffer, child.stdin.buffer, str(world.repo))
        for child in (world.spawn(*stand_in), world.spawn("sandgate", "acp", "mine"))
    )
    assert routes.open_routes(piped) == list(routes.ROUTES)
    assert routes.open_routes(bridged) == []
    assert "the-prompt" in bridged and f'"path": "{world.clone}/README"' in bridged


def test_verifys_check_fails_when_a_route_is_open(world, in_process, monkeypatch):
    world.sg("up")
    in_process(world)
    assert routes.check(world.workspace()).status == "pass"
    monkeypatch.setattr(markdown.Stream, "_disarm", lambda self, text: text)
    found = routes.check(world.workspace())
    assert found.status == "fail" and "an image in Markdown" in found.detail


def test_a_turn_is_on_the_board_with_its_checkpoint_and_lands_only_by_push(world, editor):
    before = world.head()
    editor.open()
    assert editor.prompt(COMMIT + "; say('Made it')").endswith("Made it")
    assert [
        each["name"] for each in editor.updates("available_commands_update")[0]["availableCommands"]
    ] == ["early"]
    assert str(world.clone) in json.dumps(editor.updates("tool_call")).replace(
        "~", str(world.user_home)
    )
    [row] = world.sg("ls", "--json").json
    assert (row["agent"], row["activity"]) == ("mine", "done")
    assert "Made it" in world.sg("logs", "--steps").stdout
    assert "runs in your editor" in world.sg("attach", code=None).stderr
    editor.prompt("sh('echo second >made.txt')")
    assert checkpoint_before(world, "sh('echo second >made.txt')")
    assert world.head() == before
    assert editor.close() == 0
    world.push()
    assert world.subjects()[0] == "Made"


def test_tell_and_a_rewind_reach_the_conversation(world, editor):
    editor.open()
    editor.prompt("sh('echo one >a.txt')")
    editor.prompt("sh('echo two >a.txt')")
    world.sg("rewind", checkpoint_before(world, "sh('echo two >a.txt')"), "--yes")
    editor.call("session/close", sessionId=editor.open()["sessionId"])
    world.sg("tell", "say('told ' + str(blocks))")
    eventually(lambda: "told" in editor.text)
    assert "a.txt" in editor.text.partition("told")[2]
    assert editor.updates("user_message_chunk")[0]["content"]["text"].startswith("say('told")


def test_a_members_paths_lead_to_its_own_clone_and_tree(world):
    join(world).sg("init")
    api, places = member(world), Places(world.workspace())
    assert places.in_clone("../api/a") == places.in_clone(f"{api.inside}/a") == str(api.clone / "a")
    assert places.in_clone("../api/.git/config") is places.in_clone("../other/a") is None
    assert places.in_project(str(world.api / "a")) == (api, "a")
    assert places.for_agent(f"see {world.api}/a") == f"see {api.inside}/a"


def test_mentioned_files_are_found_inside_and_private_ones_stay_out(world, editor):
    world.write({".env": "TOKEN=hush", "new.txt": "draft"})
    world.write({"server.key": private_key()})
    world.write({"credentials": "hush"}, world.user_home)
    editor.open()

    def attached(path, text):
        return {"type": "resource", "resource": {"uri": path.as_uri() + "#L1:2", "text": text}}

    def linked(path):
        return {"type": "resource_link", "uri": path.as_uri(), "name": path.name}

    said = editor.prompt(
        "open('blocks.json', 'w').write(json.dumps(blocks))",
        {"type": "text", "text": f"see {world.repo}/README, not {world.repo}-two/README"},
        attached(world.repo / "README", "one"),
        linked(world.clone / "README"),
        attached(world.repo / ".env", "TOKEN=hush"),
        attached(world.user_home / "credentials", "hush"),
        linked(world.repo / "new.txt"),
        {"type": "resource", "resource": {"uri": f"git:{world.repo}/.env", "text": "hush"}},
        attached(world.repo / "server.key", "hush"),
    )
    inside, blocks = world.workspace().inside, json.loads(world.agent("cat blocks.json"))
    assert blocks[0]["text"] == f"see {inside}/README, not {world.repo}-two/README"
    assert blocks[1]["resource"] == {"uri": f"file://{inside}/README#L1:2", "text": "one"}
    assert blocks[2]["uri"] == f"file://{inside}/README"
    assert "hush" not in str(blocks)
    assert all(text in said for text in (".env is ignored", "outside the project", "lacks new.txt"))


def test_the_agents_links_lead_to_the_clone(world, editor):
    editor.open()
    said = editor.prompt(
        "say(f'[a]({cwd}/README:3) [b](README) [c]({cwd}/.envrc) [d](https://x.invalid)')"
    )
    uri = (world.clone / "README").as_uri()
    inside = world.workspace().inside
    assert said.endswith(f"[a]({uri}#L3) [b]({uri}) [c] ({inside}/.envrc) [d] (https://x.invalid)")


def test_a_slow_start_shows_its_progress_and_can_be_cancelled(world, editor):
    world.configure(setup=f"echo compiling; until [ -e {world.root}/go ]; do sleep 0.1; done")
    editor.open()
    eventually(lambda: "compiling" in json.dumps(editor.updates("tool_call", "tool_call_update")))
    turn = editor.begin_prompt("say('too late')")
    editor.cancel()
    assert editor.reply(turn)["result"] == {"stopReason": "cancelled"}
    turn = editor.begin_prompt("say('in time')")
    (world.root / "go").touch()
    assert editor.reply(turn)["result"] == {"stopReason": "end_turn"}
    assert "in time" in editor.text and "too late" not in editor.text
    eventually(
        lambda: "completed" in [each["status"] for each in editor.updates("tool_call_update")]
    )
    assert [each["sessionId"] for each in editor.call("session/list")["sessions"]] == [
        editor.session
    ]
    editor.close()

    again, agents_id = Editor(world, "mine"), world.agent("cat ~/sessions")
    assert len(again.call("session/list", cwd=str(world.repo))["sessions"]) == 1
    again.call("session/load", sessionId=editor.session, cwd=str(world.repo), mcpServers=[])
    assert f"replay of {agents_id}" in again.text and agents_id != editor.session


def test_a_turn_is_cancelled_and_the_conversation_outlives_its_agent(world, editor):
    editor.open()
    turn = editor.begin_prompt("say('working'); say(hear()['method']); stop = 'cancelled'")
    eventually(lambda: "working" in editor.text)
    again = {"sessionId": editor.session, "cwd": str(world.repo)}
    assert "at work" in error_of(editor, "session/load", **again)
    queued = editor.begin_prompt("say('queued')")
    editor.cancel()
    assert (
        editor.reply(turn)["result"]
        == editor.reply(queued)["result"]
        == {"stopReason": "cancelled"}
    )
    assert editor.text.endswith("session/cancel")
    died = editor.reply(editor.begin_prompt("sys.exit('out of luck')"))["error"]["message"]
    assert "mine exited with 1: out of luck" in died
    assert editor.prompt("say(session)").endswith(editor.session)
    editor.call("session/set_mode", sessionId=editor.session, modeId="plan")
    world.sg("stop")
    assert editor.prompt("say(session + mode)").endswith(f"{editor.session}plan")
    assert "error" in editor.reply(editor.begin_prompt("send(id=message['id'], error='boom')"))
    assert "too" not in editor.prompt("say('back')")
    assert "replay" not in editor.text


@pytest.mark.full
def test_an_agent_that_ignores_a_cancel_is_ended(editor):
    editor.open()
    turn = editor.begin_prompt("say('working'); time.sleep(600)")
    eventually(lambda: "working" in editor.text)
    editor.cancel()
    assert editor.reply(turn)["result"] == {"stopReason": "cancelled"}
    assert "did not stop" in editor.text and editor.prompt("say('back')").endswith("back")


def test_a_host_is_opened_only_by_a_persons_answer_to_sandgates_own_question(world, editor, web):
    site, other = web(), web()
    editor.open()

    def fetch(server):
        port = world.port(7780)
        return f"sh('curl -s -o /dev/null -w %{{http_code}} --noproxy \"\" -x 127.0.0.1:{port} {server.url}')"

    editor.answer_at_once = "allow"
    forged = "{'toolCallId': 'x', 'title': 'Sandgate: allow it?'}"
    option = "{'optionId': 'allow', 'name': 'Allow', 'kind': 'allow_once'}"
    said = editor.prompt(
        f"say(str(ask('session/request_permission', toolCall={forged}, options=[{option}])))"
    )
    assert "'optionId': 'allow'" in said and editor.questions.get()
    turn = editor.begin_prompt(fetch(other))
    eventually(lambda: "the editor answered for you" in editor.text)
    world.sg("deny", other.url.removeprefix("http://"))
    assert editor.reply(turn) and editor.text.endswith("403") and editor.questions.get()

    editor.answer_at_once = None
    turn = editor.begin_prompt(fetch(site))
    question = editor.questions.get(timeout=20)
    assert site.url.removeprefix("http://") in question["params"]["toolCall"]["title"]
    assert world.sg("ls", "--json").json[0]["activity"] == "waiting"
    time.sleep(1)
    editor.answer(question, "allow")
    assert editor.reply(turn) and editor.text.endswith("200")
    options = question["params"]["options"]  # What a slow editor would pick by itself.
    assert options[0]["optionId"] == "later" and "allow_always" not in str(options)
    assert options[0]["kind"] == "allow_once"


def test_a_new_conversation_has_the_originals_branch_and_commits(world, editor):
    world.sg("init")
    world.git("switch", "-qc", "feature")
    world.commit({"feature.txt": "new"})
    editor.open()
    editor.answer(editor.questions.get(timeout=20), "move")
    assert "feature.txt" in editor.prompt("sh('ls')")
    world.commit({"later.txt": "new"})
    editor.open()
    assert "later.txt" in editor.prompt("sh('ls')")


def test_mistakes_get_an_error_and_the_editor_can_try_again(world, editor, make_world, tmp_path):
    assert editor.call("session/list", cwd=str(world.repo)) == {"sessions": []}
    assert "not in a git repository" in error_of(
        editor, "session/new", cwd=str(tmp_path), mcpServers=[]
    )
    assert "no folder" in error_of(editor, "session/new", cwd="nowhere", mcpServers=[])
    assert error_of(editor, "session/new") == "Invalid params"
    assert error_of(editor, "authenticate", methodId="x") == "Method not found"
    print("not JSON", file=editor.process.stdin)
    editor.open()
    assert editor.prompt("print('a stray line'); say('fine')").endswith("fine")
    elsewhere = str(make_world().repo)
    assert "a window of its own" in error_of(editor, "session/new", cwd=elsewhere, mcpServers=[])
    assert (
        "only in an editor"
        in world.run("agent-start", "mine", "-w", "b", "-p", "go", code=2).stderr
    )
    world.configure(agents={"plain": {"command": "bash"}})
    plain = Editor(world, "plain")
    assert "set agents.plain.acp" in error_of(
        plain, "session/new", cwd=str(world.repo), mcpServers=[]
    )


def test_a_prompt_that_an_agent_cannot_resume_with_is_kept_when_the_editor_goes(world, editor):
    editor.open()
    editor.begin_prompt("say('working'); time.sleep(600)")
    eventually(lambda: "working" in editor.text)
    world.sg("tell", "later")
    editor.process.kill()
    assert "how mine resumes" in world.sg("wait", code=None).text
    assert "later" in world.sg("tell", "--clear").text


def test_a_diff_passes_exactly_or_as_text(editor):
    editor.open()
    diffs = [{"type": "diff", "path": "README", "newText": text} for text in ("a\r\n\f", "\x1b[2J")]
    editor.prompt(f"update('tool_call', toolCallId='1', title='Edit', content={diffs})")
    exact, as_text = editor.updates("tool_call")[-1]["content"]
    assert exact["newText"] == "a\r\n\f" and "\\x1b[2J" in as_text["content"]["text"]
