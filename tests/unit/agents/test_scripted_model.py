"""The scripted model refuses what the real services refuse."""

import json
import urllib.error
import urllib.request

from support import clouds
from support.servers import Model

HI = [{"role": "user", "content": "hi"}]
CLAUDE = {"model": "claude-sonnet-4-6", "max_tokens": 2000, "messages": HI}
ON_BEDROCK = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 1, "messages": HI}
UNANSWERED = [{"role": "assistant", "content": [{"type": "tool_use", "id": "a"}]}]
# For each path: a request that passes, and changes that each make it wrong.
CASES = {
    "/v1/messages": (
        CLAUDE,
        *({"max_tokens": None}, {"max_tokens": "9"}, {"unknown": 1}, {"model": "gpt-5.4"}),
        *({"thinking": {"budget_tokens": 2000}}, {"messages": UNANSWERED}),
        {"tools": [{"name": "a b"}]},
        {"system": [{"cache_control": {"type": "ephemeral"}}] * 5},
    ),
    "/model/eu.anthropic.claude/invoke": (ON_BEDROCK, {"stream": True}, {"model": "m"}, {"anthropic_version": "1"}),
    "/api/v1/messages": (CLAUDE | {"model": "anthropic/claude"}, {"model": "claude-sonnet-4-6"}),
    "/v1/chat/completions": (
        {"model": "gpt-5.4", "messages": HI, "max_completion_tokens": 9},
        *({"max_tokens": 9}, {"stream_options": {"include_usage": True}}),
    ),
    "/v1/responses": ({"model": "gpt-5.4", "input": "hi"}, {"max_tokens": 99}, {"max_output_tokens": 1}),
    "/v1beta/models/m:generateContent": ({"contents": []}, {"messages": HI}),
}  # fmt: skip


def status(api, path, body, **headers):
    headers = {"x-api-key": Model.KEY, **headers}
    request = urllib.request.Request(api.url + path, json.dumps(body).encode(), headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def test_a_request_against_the_schema_is_refused(model):
    api = model("true")
    for path, (right, *changes) in CASES.items():
        assert status(api, path, right) == 200, path
        for change in changes:
            assert status(api, path, right | change) == 400, (path, change)


def test_a_signature_must_cover_the_secret_the_path_and_the_body(model):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    api, path = model("true", *clouds.MODEL_OPTIONS["bedrock"]), "/model/eu.anthropic.c%3A0/invoke"

    def signed(secret=clouds.AWS_SECRET, signed_path=path, body=ON_BEDROCK):
        request = AWSRequest("POST", api.url + signed_path, data=json.dumps(body).encode())
        SigV4Auth(Credentials("AKIA1", secret), "bedrock", "us-east-1").add_auth(request)
        return status(api, path, ON_BEDROCK, **request.headers)

    assert signed() == 200
    assert [signed("other"), signed(signed_path="/model/a.b/invoke"), signed(body={})] == [403] * 3
