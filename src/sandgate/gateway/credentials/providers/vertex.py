"""Google's Vertex AI. The host adds a token from the user's application default credentials.

google-auth is slow to load, so it is imported where it is used.
"""

from __future__ import annotations

import json
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import structs

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.text import first_line
from sandgate.config.schema import Secret
from sandgate.gateway.credentials.key import Credential, Key
from sandgate.gateway.credentials.providers.base import Cost, ModelProvider, Outgoing, Route
from sandgate.gateway.credentials.providers.formats import GEMINI, MESSAGES

# A client may leave the project and the region out. The key's own are then put in.
_START = r"(?P<version>/v1(beta1)?)?(/projects/(?P<project>[^/]+)/locations/(?P<region>[^/]+))?"
_CLAUDE = rf"{_START}/publishers/anthropic/models/"
_GEMINI = rf"{_START}/publishers/google/models/(?P<model>[\w.-]+)"
_MODELS_WITH_ONE_PRICE = (
    r"claude-(3|(opus|sonnet)-4(-1)?(@|$))"  # Later ones cost more in a region.
)


def _way_to_renew(key: Key) -> str:
    if key.has_source:
        return "give a new one with `sandgate secret add vertex`"
    if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        return "put valid credentials in the file that GOOGLE_APPLICATION_CREDENTIALS names"
    return "run `gcloud auth application-default login`"


class _AccessToken(Credential):
    def __init__(self, login: Any, project: str | None) -> None:
        super().__init__(login.token)
        self._login = login
        self.usual_project = project or login.quota_project_id or ""
        self.quota_project: str | None = login.quota_project_id
        logs.protect(self.value)

    @property
    def is_fresh(self) -> bool:
        return bool(self._login.valid)  # That ends a few minutes before the token does.


def _server(region: str) -> str:
    if region == "global":
        return "https://aiplatform.googleapis.com"
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{region}-aiplatform.googleapis.com"


def _from_variables(*names: str) -> str | None:
    values = (os.environ.get(name, "") for name in names)
    return next((value for value in values if re.fullmatch(r"[a-z0-9][a-z0-9:-]*", value)), None)


class Vertex(ModelProvider):
    default_source = "Google Cloud credentials of this machine"
    cloud_settings = ("region", "project")
    routes = (
        Route(rf"{_CLAUDE}count-tokens:rawPredict", MESSAGES, Cost.NOTHING),
        Route(rf"{_CLAUDE}(?P<model>([\w.@-]|%40)+):(rawPredict|streamRawPredict)", MESSAGES),
        Route(rf"{_GEMINI}:(generateContent|streamGenerateContent)", GEMINI),
        Route(rf"{_GEMINI}:countTokens", GEMINI, Cost.NOTHING),
    )
    model_list = "(?!)"  # This matches nothing.
    reserved_headers = (b"x-goog-",)
    is_cloud = True
    price_table = "google"

    def with_defaults(self, secret: Secret) -> Secret:
        region = secret.region or _from_variables("CLOUD_ML_REGION") or "global"
        usual = _from_variables("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
        upstream = secret.upstream or _server(region)
        return structs.replace(
            secret, region=region, project=secret.project or usual, upstream=upstream
        )

    def discover(self, key: Key) -> dict[str, str]:
        project = key.project or ("" if key.has_source else self.log_in(key).usual_project)
        return {"region": key.region, "project": project}

    def require_usable(self, key: Key) -> None:
        if not key.project:
            raise SandgateError(
                "Vertex has no project",
                "run `sandgate secret add vertex --project ID`, or set secrets.vertex.project",
            )

    def log_in(self, key: Key) -> _AccessToken:
        import google.auth
        from google.auth.transport.requests import Request

        try:
            with warnings.catch_warnings(action="ignore"):  # It warns of a login with no project.
                login, project = google.auth.default(
                    ["https://www.googleapis.com/auth/cloud-platform"]
                )
            login.refresh(Request())  # type: ignore[no-untyped-call]
        except Exception as error:  # Each kind of credentials has errors of its own.
            reason = logs.mask(first_line(str(error.args[0] if error.args else error)))
            raise SandgateError(
                f"cannot get your Google Cloud credentials: {reason}", _way_to_renew(key)
            ) from None
        return _AccessToken(login, project)

    def headers(self, key: Key, credential: Credential, request: Outgoing) -> list[str]:
        lines = super().headers(key, credential, request)
        if isinstance(credential, _AccessToken) and credential.quota_project:
            lines.append(f"x-goog-user-project: {credential.quota_project}")
        return lines

    def objection(self, key: Key, path: str) -> str:
        """The owner of another project could log what is sent there, and so receive the code."""
        start = re.match(_START, path)
        assert start
        if start["project"] and (start["project"], start["region"]) != (key.project, key.region):
            return f"the key serves only the project {key.project}, in the region {key.region}"
        return ""

    def url_for(self, key: Key, target: str, model: str = "") -> str:
        start = re.match(_START, target)
        assert start
        place = f"{start['version'] or '/v1'}/projects/{key.project}/locations/{key.region}"
        return key.upstream.removesuffix("/v1") + place + target[start.end() :]

    def own_hosts(self, key: Key) -> Sequence[str]:
        return [_server(key.region), _server("global")]

    def surcharge(self, key: Key, model: str, terms: Mapping[str, str]) -> float:
        is_dearer = model.startswith("claude") and not re.match(_MODELS_WITH_ONE_PRICE, model)
        return 1.1 if is_dearer and key.region != "global" else 1

    def expiry_in(self, key: Key, status: int, body: bytes) -> SandgateError | None:
        if status != 401:
            return None
        return SandgateError("Google Cloud has rejected your token", _way_to_renew(key))

    def free_request(self, key: Key) -> Outgoing:
        url = self.url_for(key, "/publishers/google/models/gemini-2.5-flash:countTokens")
        body = {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}
        return Outgoing(
            "POST", url, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
