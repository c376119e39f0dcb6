"""Bedrock, Vertex, OpenRouter and local servers, through the broker of a real supervisor."""

import json
import os
import subprocess
import sys

import pytest
from support import clouds
from support.gateway import answer_to, to_broker
from support.servers import Model, free_port
from support.world import eventually

from sandgate.base.paths import Home
from sandgate.config.schema import Secret, Settings
from sandgate.gateway.credentials import keys

ASKED = {"max_tokens": 10, "messages": [{"role": "user", "content": "hi"}]}
VERTEX = f"/v1/projects/{clouds.PROJECT}/locations/global"
CLAUDE = "/publishers/anthropic/models/claude-sonnet-4-6"
CALLS = {
    "bedrock": ("/model/eu.anthropic.claude-v1%3A0/invoke", {"anthropic_version": "bedrock-2023-05-31"}),
    "vertex": (f"{VERTEX}{CLAUDE}:rawPredict", {"anthropic_version": "vertex-2023-10-16"}),
    "openrouter": ("/v1/messages", {"model": "z-ai/glm-5"}),
    "local": ("/v1/messages", {"model": "small"}),
}  # fmt: skip
OTHER_REQUESTS = {
    "bedrock": [
        *("POST /model-customization-jobs", "PUT /logging/modelinvocations", "POST /async-invoke"),
        *("POST /inference-profiles", "DELETE /inference-profiles/a", "GET /openai/v1/responses/r"),
        "POST /model/arn:aws:bedrock:eu-west-1:1:prompt%2FP/converse",
        "POST /model/a%2Fb%3F/invoke",
    ],
    "vertex": [
        *(f"POST {VERTEX}/batchPredictionJobs", f"GET {VERTEX}/datasets", "GET /v1/models"),
        f"POST {VERTEX}/endpoints/1:rawPredict",
        f"POST /v1/projects/theirs/locations/global{CLAUDE}:rawPredict",
        f"POST /v1/projects/{clouds.PROJECT}/locations/us-east5{CLAUDE}:rawPredict",
    ],
    "openrouter": ["POST /v1/keys", "GET /v1/key", "GET /api/v1/credits", "GET /v1/models/user"],
    "local": [
        *("POST /api/pull", "POST /api/push", "DELETE /api/delete", "POST /api/create"),
        *("POST /slots/0?action=save", "POST /models/load", "POST /props", "GET /slots"),
    ],
}


@pytest.fixture
def serve(world, web, model):
    def start(provider):
        api = model("true", *clouds.MODEL_OPTIONS.get(provider, ()))
        api.issuer = clouds.add_key(world, web, provider, api.url)
        world.sg("up")
        return api

    return start


def call(world, provider, more=None, **headers):
    path, members = CALLS[provider]
    body = json.dumps(ASKED | members | (more or {}))
    return answer_to(to_broker(world), "POST", f"/{provider}{path}", body, **headers)


def check_of(world, provider, **options):
    checks = clouds.sg(world, "doctor", "--json", code=None, **options).json["checks"]
    return next(check for check in checks if check["id"] == f"key {provider}")


@pytest.mark.parametrize("provider", CALLS)
def test_only_model_calls_pass_and_doctor_proves_the_key_for_free(world, serve, provider):
    api = serve(provider)
    assert check_of(world, provider)["status"] == "pass"
    assert [request["is_billed"] for request in api.requests] == [False]
    assert (
        call(
            world,
            provider,
            Authorization="Bearer x",
            X_Amz_Target="Other" * (provider == "bedrock"),
        )[0]
        == 200
    )
    for request in OTHER_REQUESTS[provider]:
        method, path = request.split()
        body = None if method == "GET" else json.dumps(ASKED)
        assert answer_to(to_broker(world), method, f"/{provider}{path}", body)[0] == 403, request
    picture = {"type": "image", "source": {"type": "url", "url": "https://example.invalid/a.png"}}
    assert call(world, provider, {"messages": [{"role": "user", "content": [picture]}]})[0] == 403
    assert len(api.requests) == 2
    assert world.sg("usage", "--json").json["input_tokens"] == 1000
    world.sg("secret", "revoke", provider)
    assert call(world, provider)[0] == 403 and len(api.requests) == 2


def test_openrouter_is_not_told_to_fetch_pages_or_use_a_preset(world, serve):
    serve("openrouter")
    for more, status in (
        ({"tools": [{"type": "openrouter:web_search", "name": "a"}]}, 200),
        ({"tools": [{"type": "openrouter:web_fetch", "name": "a"}]}, 403),
        ({"model": "z-ai/glm-5@preset/mine"}, 403),
        ({"preset": "mine"}, 403),
        ({"models": ["@preset/mine"]}, 403),
        ({"file": {"file_data": "https://example.invalid/a.pdf"}}, 403),
    ):
        assert call(world, "openrouter", more)[0] == status, more


def test_single_sign_on_is_renewed_as_it_runs_out_and_names_its_command_once_it_has(world, serve):
    api = serve("bedrock")
    api.issuer.lifetime = 100
    assert [call(world, "bedrock")[0] for _ in range(2)] == [200, 200]
    ids = [request["key"].split("/") for request in api.requests]
    assert ids[0][0] != ids[1][0] and ids[0][2:4] == [clouds.REGION, "bedrock"]

    clouds.sso_login(world, hours=-1)
    command = "`aws sso login --profile work`"
    status, text = call(world, "bedrock")
    assert status == 503 and command in text and command in check_of(world, "bedrock")["remedy"]
    world.configure(agents={"shell": {"command": "sh -c", "keys": ["bedrock"]}})
    refused = world.task("echo ran", code=1)
    assert command in refused.stderr and not refused.stdout

    clouds.sso_login(world)
    api.issuer.lifetime = 3600
    assert world.task("echo ran").stdout == "ran\n"
    issued = len(api.issuer.seen)
    assert [call(world, "bedrock")[0] for _ in range(2)] == [200, 200]
    assert len(api.issuer.seen) == issued


def test_keys_that_aws_calls_expired_are_read_again(world, model):
    api = model("true", *clouds.MODEL_OPTIONS["bedrock"])
    clouds.aws_keys(world, "EXPIRED1")
    world.configure(secrets={"bedrock": {"upstream": api.url, "region": "us-east-1"}})
    world.sg("up")
    status, text = call(world, "bedrock")
    assert status == 503 and "aws configure" in text and len(api.requests) == 1
    assert check_of(world, "bedrock")["status"] == "fail"
    world.sg("secret", "add", "bedrock")  # The user says to try the same keys again.
    assert call(world, "bedrock")[0] == 503 and len(api.requests) == 3
    clouds.aws_keys(world, "AKIA2")
    eventually(lambda: call(world, "bedrock")[0] == 200)


def test_secret_add_gives_a_running_sandbox_the_keys_that_were_exported_since(world, model):
    api = model("true", *clouds.MODEL_OPTIONS["bedrock"])
    world.env |= {"AWS_ACCESS_KEY_ID": "EXPIRED1", "AWS_SECRET_ACCESS_KEY": clouds.AWS_SECRET}
    world.sg("secret", "add", "bedrock", "--upstream", api.url, env={"AWS_REGION": "us-west-2"})
    world.sg("up")
    assert "sandgate secret add bedrock" in call(world, "bedrock")[1]
    world.sg("secret", "add", "bedrock", env={"AWS_ACCESS_KEY_ID": "AKIA2"})
    assert call(world, "bedrock")[0] == 200 and "/us-west-2/" in api.requests[-1]["key"]
    stored = subprocess.run(
        ["grep", "-rl", clouds.AWS_SECRET, world.home.state], capture_output=True
    )
    assert stored.stdout == b""


def test_secret_add_pins_the_profile_and_takes_a_new_profiles_region(world, model):
    api = model("true", *clouds.MODEL_OPTIONS["bedrock"])
    clouds.aws_keys(world, "AKIA1")
    keys_of_prod = f"aws_access_key_id = PROD\naws_secret_access_key = {clouds.AWS_SECRET}\n"
    config = f"[default]\nregion = us-east-1\n[profile prod]\nregion = eu-west-1\n{keys_of_prod}"
    world.write({".aws/config": config}, world.user_home)
    world.sg("secret", "add", "bedrock", "--upstream", api.url)
    world.sg("up", env={"AWS_PROFILE": "prod"})
    call(world, "bedrock")
    world.sg("secret", "add", "bedrock", "--aws-profile", "prod")
    call(world, "bedrock")
    signers = [request["key"].split("/")[0:3:2] for request in api.requests]
    assert signers == [["AKIA1", "us-east-1"], ["PROD", "eu-west-1"]]


def test_an_earlier_call_of_a_tool_in_bedrocks_own_format_is_only_history(world, serve):
    serve("bedrock")
    used = {"toolUse": {"name": "fetch", "input": {"url": "http://localhost:3000", "file_id": "1"}}}
    result = {"toolResult": {"content": [{"json": {"uri": "file:///a.py"}}]}}
    stored = {"image": {"source": {"s3Location": {"uri": "s3://bucket/secret.png"}}}}
    for blocks, status in (([used, result], 200), ([stored], 403)):
        body = json.dumps({"messages": [{"role": "user", "content": blocks}]})
        path = "/bedrock/model/us.amazon.nova/converse-stream"
        connection = to_broker(world)
        connection.request("POST", path, body)
        assert connection.getresponse().status == status


def test_a_bedrock_api_key_is_sent_as_it_is(world, model):
    api = model("true")
    world.env["AWS_BEARER_TOKEN_BEDROCK"] = Model.KEY
    world.sg("secret", "add", "bedrock", "--upstream", api.url, "--region", "us-east-1")
    world.sg("up")
    assert call(world, "bedrock")[0] == 200 and api.requests[0]["key"] == Model.KEY


def test_googles_token_is_renewed_when_it_is_due_or_rejected(world, web, model):
    api = model("true")
    issuer = clouds.add_key(world, web, "vertex", api.url)
    relative = os.path.relpath(world.env["GOOGLE_APPLICATION_CREDENTIALS"], world.repo)
    clouds.sg(world, "up", env={"GOOGLE_APPLICATION_CREDENTIALS": relative})
    issuer.lifetime, issued = 100, len(issuer.seen)
    assert [call(world, "vertex")[0] for _ in range(2)] == [200, 200]
    assert len(issuer.seen) == issued + 2
    issuer.lifetime = 3600
    for token in ("revoked", None):
        issuer.token = token
        status, text = call(world, "vertex")
        assert status == 503 and "GOOGLE_APPLICATION_CREDENTIALS" in text
    issuer.token = Model.KEY
    eventually(lambda: call(world, "vertex")[0] == 200)


def test_what_is_missing_is_named_and_nothing_is_added(world):
    clouds.aws_keys(world, "AKIA1")
    for argv, advice in (
        (["bedrock"], "--region REGION"),
        (
            ["bedrock", "--region", "us-east-1", "--aws-profile", "none"],
            "aws configure --profile none",
        ),
        (["vertex", "--project", "acme"], "gcloud auth application-default login"),
        (["openai", "--region", "us-east-1"], "only for bedrock and vertex"),
    ):
        done = world.sg("secret", "add", *argv, code=None)
        assert done.returncode in (1, 2) and advice in done.stderr
    assert world.sg("secret", "ls", "--json").json == []


def test_doctor_tells_a_wrong_key_from_a_server_that_is_down(world, model):
    secrets = {"anthropic": {"from_command": "echo wrong", "upstream": model("true").url}}
    world.configure(secrets=secrets | {"local": {"upstream": f"http://127.0.0.1:{free_port()}"}})
    said = world.sg("doctor", code=1).text
    assert "rejects it, with 401" in said and "start that server" in said


def test_a_clouds_library_is_loaded_only_for_its_key_and_its_absence_is_explained():
    script = """
import sys
import sandgate.sandbox.supervisor.supervisor, sandgate.cli.commands.start
print([name for name in ("botocore", "google.auth", "genai_prices") if name in sys.modules])
sys.modules["botocore"] = None
from sandgate.config.schema import Secret, Settings
from sandgate.gateway.credentials import keys
key = keys.combined("bedrock", Settings(secrets={"bedrock": Secret()}), None, revoked=False)
try: keys.provider_of(key).require_usable(key)
except Exception as error: print(error.summary)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env={})
    assert done.stdout.startswith("[]\n") and "'.[bedrock]'" in done.stdout, done.stderr


MANTLE, RUNTIME = "bedrock-mantle.eu-west-1.api.aws", "bedrock-runtime.eu-west-1.amazonaws.com"


@pytest.mark.parametrize(
    ("name", "secret", "target", "model", "url"),
    [
        ("bedrock", {}, "/model/m/invoke", "m", f"{RUNTIME}/model/m/invoke"),
        ("bedrock", {}, "/inference-profiles", "", "bedrock.eu-west-1.amazonaws.com/inference-profiles"),
        ("bedrock", {}, "/openai/v1/responses", "openai.gpt-5.5", f"{MANTLE}/openai/v1/responses"),
        ("bedrock", {}, "/openai/v1/responses", "global.openai.gpt-6-sol", f"{RUNTIME}/openai/v1/responses"),
        ("vertex", {"region": "global"}, "/x", "", "aiplatform.googleapis.com/v1/projects/p/locations/global/x"),
        ("vertex", {"region": "eu"}, "/v1beta1/x", "", "aiplatform.eu.rep.googleapis.com/v1beta1/projects/p/locations/eu/x"),
        ("vertex", {"region": "us-east5"}, "/v1/x", "", "us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/x"),
        ("openrouter", {}, "/v1/messages", "", "openrouter.ai/api/v1/messages"),
        ("openrouter", {"upstream": "https://a.test/api/v1"}, "/chat/completions", "", "a.test/api/v1/chat/completions"),
        ("openrouter", {"upstream": "https://a.test"}, "/api/v1/responses", "", "a.test/api/v1/responses"),
        ("local", {"upstream": "https://a.test/v1"}, "/v1/messages", "", "a.test/v1/messages"),
    ],
)  # fmt: skip
def test_where_each_call_goes(tmp_path, name, secret, target, model, url):
    usual = {"bedrock": {"region": "eu-west-1"}, "vertex": {"project": "p"}}.get(name, {})
    settings = Settings(secrets={name: Secret(**usual, **secret)})
    key = keys.all_keys(Home.under(tmp_path), settings)[name]
    assert keys.METERED[name].url_for(key, target, model) == f"https://{url}"


def test_a_key_that_the_user_describes_under_a_built_in_name_stays_as_described(tmp_path):
    secret = Secret(upstream="https://a.test/api/v1", meter="openai")
    key = keys.all_keys(Home.under(tmp_path), Settings(secrets={"local": secret}))["local"]
    assert (key.meter, key.source.from_keyring, key.built_in) == ("openai", "local", "")


@pytest.mark.parametrize("name", CALLS)
def test_a_key_that_was_added_before_its_name_was_built_in_stays_what_it_was(tmp_path, name):
    home = Home.under(tmp_path)
    added = {name: {"source": [None, [], name], "api": {"upstream": "https://a.test"}}}
    home.make(home.state)
    home.keys.write_text(json.dumps({"format": 1, "added": added, "revoked": {}}))
    key = keys.all_keys(home, Settings())[name]
    assert (key.meter, key.built_in, key.source.from_keyring) == (None, "", name)
