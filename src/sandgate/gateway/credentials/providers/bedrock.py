"""Amazon Bedrock. The host signs each call with the user's AWS credentials, through botocore.

botocore is large and slow to load. So it is an extra, and is imported where it is used.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from msgspec import structs

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.serialization import Json
from sandgate.base.text import first_line
from sandgate.config.schema import Secret
from sandgate.gateway.credentials.key import Credential, Key
from sandgate.gateway.credentials.providers.base import Cost, ModelProvider, Outgoing, Route
from sandgate.gateway.credentials.providers.formats import CONVERSE, MESSAGES, OPENAI

# A model's id, or the ARN of something that only runs a model. A stored prompt has an ARN too.
_COLON, _SLASH = "(?::|%3[Aa])", "%2[Ff]"
_ID = rf"(?!arn{_COLON})(?:[\w.-]|{_COLON})+"
_ARN_KINDS = "(?:(?:application-)?inference-profile|(?:foundation|provisioned|imported)-model)"
_ARN = rf"arn(?:{_COLON}[\w-]*){{4}}{_COLON}{_ARN_KINDS}{_SLASH}{_ID}"
_MODEL = rf"/model/(?P<model>{_ID}|{_ARN})"
_ACROSS_REGIONS = r"(global|us|us-gov|eu|apac|au|jp|ca|in)\."  # The start of such a model's id.
_NO_REGION = "REGION"
_RENEW_BEFORE = 300  # Seconds before credentials run out.


def _require_botocore() -> None:
    if not importlib.util.find_spec("botocore"):
        raise SandgateError(
            "Bedrock needs botocore, which is large and so is not installed by default",
            "in Sandgate's folder, run `uv tool install --reinstall '.[bedrock]'`;"
            " or run `pipx inject sandgate botocore`",
        )


def _profile_of(named: str | None) -> str:
    return named or os.environ.get("AWS_PROFILE") or "default"


def _profile_settings(profile: str) -> Json:
    """The profile's part of the AWS config. It is empty if that cannot be read."""
    with logs.ignoring(ImportError):
        from botocore.configloader import load_config
        from botocore.exceptions import BotoCoreError

        with logs.ignoring(BotoCoreError):
            config = load_config(os.environ.get("AWS_CONFIG_FILE") or "~/.aws/config")
            return dict(config["profiles"].get(profile, {}))
    return {}


def _has_default_profile() -> bool:
    """A machine that has a role of its own may have no profile at all."""
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    with logs.ignoring(BotoCoreError):  # Reading the credentials then says what is wrong.
        return "default" in Session().available_profiles
    return False


def _is_in_variables(key: Key) -> bool:
    """A profile that the key names outranks credentials in variables, but AWS_PROFILE does not."""
    names = ("AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK")
    return not key.aws_profile and any(map(os.environ.get, names))


def _way_to_renew(key: Key) -> str:
    if key.has_source:
        return "give a new one with `sandgate secret add bedrock`"
    if _is_in_variables(key):
        return "export new credentials, and run `sandgate secret add bedrock`"
    profile = _profile_of(key.aws_profile)
    own = _profile_settings(profile)
    if "mfa_serial" in own:
        return f"run `aws sts get-caller-identity --profile {profile}`, and give it your code"
    profile = own.get("source_profile", profile)
    settings = _profile_settings(profile)
    if "sso_session" in settings or "sso_start_url" in settings:
        return f"run `aws sso login --profile {profile}`"
    if "login_session" in settings:
        return f"run `aws login --profile {profile}`"
    if "credential_process" in settings:
        return f"run `aws configure export-credentials --profile {profile}` to see why"
    return f"run `aws configure --profile {profile}`, or name another with `--aws-profile`"


class _SigningKeys(Credential):
    """Its value is a JSON list of the access key's id, its secret and any session token."""

    def __init__(self, value: str, runs_out: Callable[[], bool] | None = None) -> None:
        super().__init__(value)
        self.parts: list[str] = json.loads(value)
        self._runs_out = runs_out
        logs.protect(*self.parts)

    @property
    def is_fresh(self) -> bool:
        return not (self._runs_out and self._runs_out())


def _signing_keys(key: Key) -> _SigningKeys:
    from botocore.credentials import RefreshableCredentials
    from botocore.session import Session
    from botocore.utils import JSONFileCache

    session = Session(profile=key.aws_profile or None)
    # The AWS CLI keeps a role's credentials there, which spares the user a second MFA code.
    roles = session.get_component("credential_provider").get_provider("assume-role")
    roles.cache = JSONFileCache(os.path.expanduser("~/.aws/cli/cache"))
    found = session.get_credentials()
    if not found:
        raise LookupError("none were found")
    frozen = found.get_frozen_credentials()
    value = json.dumps([frozen.access_key, frozen.secret_key, frozen.token or ""])
    if isinstance(found, RefreshableCredentials):
        return _SigningKeys(value, lambda: found.refresh_needed(_RENEW_BEFORE))
    return _SigningKeys(value)


def runs_across_regions(model: str) -> bool:
    return bool(re.match(_ACROSS_REGIONS, model))


def _server(service: str, region: str) -> str:
    domain = "api.aws" if service == "bedrock-mantle" else "amazonaws.com"
    return f"https://{service}.{region or _NO_REGION}.{domain}"


class Bedrock(ModelProvider):
    default_source = "AWS credentials of this machine"
    cloud_settings = ("region", "aws_profile")
    routes = (
        Route(rf"{_MODEL}/invoke(-with-response-stream)?", MESSAGES),
        Route(rf"{_MODEL}/converse(-stream)?", CONVERSE),
        Route(rf"{_MODEL}/count-tokens", CONVERSE, Cost.NOTHING),
        Route(r"/openai/v1/(responses(/compact)?|chat/completions)", OPENAI),
    )
    model_list = rf"/inference-profiles(/({_ID}|{_ARN}))?|/openai/v1/models"
    reserved_headers = (b"x-amz-",)
    tier_header = b"x-amzn-bedrock-service-tier"
    is_cloud = True
    price_table = "aws"

    def with_defaults(self, secret: Secret) -> Secret:
        in_variables = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        region = secret.region or (None if secret.aws_profile else in_variables)
        region = region or _profile_settings(_profile_of(secret.aws_profile)).get("region")
        region = region or in_variables or ""
        region = region if re.fullmatch(r"[a-z0-9-]+", region) else ""
        upstream = secret.upstream or _server("bedrock-runtime", region)
        return structs.replace(secret, region=region, upstream=upstream)

    def discover(self, key: Key) -> dict[str, str]:
        _require_botocore()
        profile = _profile_of(key.aws_profile)
        is_used = profile != "default" or _has_default_profile()
        is_used = is_used and not _is_in_variables(key) and not key.has_source
        return {"region": key.region, "aws_profile": profile if is_used else ""}

    def is_in_variables(self, key: Key) -> bool:
        return _is_in_variables(key)

    def require_usable(self, key: Key) -> None:
        _require_botocore()
        if not key.region:
            raise SandgateError(
                "Bedrock has no region",
                "run `sandgate secret add bedrock --region REGION`, or set secrets.bedrock.region",
            )

    def log_in(self, key: Key) -> Credential:
        token = os.environ.get("AWS_BEARER_TOKEN_BEDROCK", "").strip()
        if token and token.isprintable() and not key.aws_profile:
            logs.protect(token)
            return Credential(token)
        try:
            return _signing_keys(key)
        except Exception as error:  # Each of botocore's sources has errors of its own.
            reason = logs.mask(first_line(str(error))) or type(error).__name__
            raise SandgateError(
                f"cannot get your AWS credentials: {reason}", _way_to_renew(key)
            ) from None

    def credential_from(self, value: str) -> Credential:
        """Anything but signing keys is one of Bedrock's API keys."""
        is_for_signing = re.fullmatch(r'\["[^"\\]+", "[^"\\]+", "[^"\\]*"\]', value)
        return _SigningKeys(value) if is_for_signing else Credential(value)

    def headers(self, key: Key, credential: Credential, request: Outgoing) -> list[str]:
        if not isinstance(credential, _SigningKeys):
            return super().headers(key, credential, request)
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        service = "bedrock-mantle" if "mantle" in urlsplit(request.url).netloc else "bedrock"
        signed = AWSRequest(request.method, request.url, data=request.body)
        name, secret, token = credential.parts
        SigV4Auth(Credentials(name, secret, token or None), service, key.region).add_auth(signed)
        return [f"{header}: {text}" for header, text in signed.headers.items()]

    def cost_of(self, route: Route, request: Json) -> Cost:
        """Each maker has a format of its own for `invoke`, and only Anthropic's is known."""
        is_unknown = route.format is MESSAGES and "anthropic_version" not in request
        return Cost.UNKNOWN if is_unknown else route.cost

    def url_for(self, key: Key, target: str, model: str = "") -> str:
        """Bedrock has three servers in a region. An `upstream` of the user's stands for them all."""
        if key.upstream != _server("bedrock-runtime", key.region):
            return key.upstream + target
        if target.startswith("/inference-profiles"):
            return _server("bedrock", key.region) + target
        if target.startswith("/openai/") and not runs_across_regions(model):
            return _server("bedrock-mantle", key.region) + target
        return key.upstream + target

    def own_hosts(self, key: Key) -> Sequence[str]:
        return [_server(name, key.region) for name in ("bedrock-runtime", "bedrock-mantle")]

    def expiry_in(self, key: Key, status: int, body: bytes) -> SandgateError | None:
        if not re.search(rb"(?i)(token|key)[^\"]{0,60}\b(expired|is invalid)", body):
            return None
        return SandgateError(
            "AWS rejects your credentials as expired or invalid", _way_to_renew(key)
        )

    def free_request(self, key: Key) -> Outgoing:
        return Outgoing("GET", self.url_for(key, "/inference-profiles?maxResults=1"))
