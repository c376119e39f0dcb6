"""Whether a file of a kind that often holds a secret really does. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sandgate.config.globs import Globs
from sandgate.logs import KEY_SHAPES

_KEY_STORES = Globs(
    ("*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx", "!*trust*"), ignore_case=True
)
_KEYS = Globs(("*.pem", "*.key", "*.ppk", "*.p8", "*.asc", "*_rsa", "*_ed25519"), ignore_case=True)
_STATES = Globs(("*.tfstate", "*.tfstate.*"), ignore_case=True)
_SETTINGS = Globs(
    (
        *(".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".dev.vars"),
        *("*.tfvars", "*.tfvars.json"),
        *("credentials", "credentials.toml", "*credentials*.json", ".git-credentials"),
        *(".npmrc", ".yarnrc.yml", ".pypirc", "pip.conf", "auth.json", "nuget.config"),
        *("gradle.properties", "**/.m2/settings.xml", ".s3cfg", ".boto", ".my.cnf", "_netrc"),
        *(".dockercfg", "**/.docker/config.json", "kubeconfig", "*.kubeconfig", "**/.kube/config"),
        *("*service*account*.json", "client_secret*.json", "secrets.json", "secrets.y*ml"),
        *("secrets.toml", "**/.aws/config", ".terraformrc", ".vault-token"),
    ),
    ignore_case=True,
)
_TEMPLATE = re.compile(r"(?i)example|sample|template|\.tm?pl\b|\.dist\b|\.defaults?\b")
_KNOWN_SHAPE = re.compile(KEY_SHAPES)
_PRIVATE_KEY = re.compile(
    r"PRIVATE KEY(?: BLOCK)?-----|PuTTY-User-Key-File|\A\s*[\w+/=-]{16,}\s*\Z"
)
_PAIR = re.compile(
    r"""(?<![\w.-])([\w.-]++)["']?(?:[ \t]*[=:][ \t]*|>| value=)(?=["']?([^\s"',<]*))"""
)
_SECRET_NAME = re.compile(
    r"(?i)(?:pass(?:word|wd|phrase)?|pwd|secrets?|token|key(?:.?(?:base|data))?|credentials?|auth"
    r"|authident|salt|dsn)(?:_\d+)?\Z"
)
_PUBLIC_NAME = re.compile(r"(?i)public|publishable|site_?key|bypass|\Akey\Z")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@|://([\w-]{20,})@")
# A reference, a path, something encrypted, or what people write where a secret will go.
_NO_SECRET = re.compile(
    r"(?i)|[$%{<(\[~/!].*|\./.*|(?:ENC\[|encrypted:|op://|vault:|env[(.:]|your[_-]).*|x{3,}|[*.-]+"
    r"|true|false|yes|no|none|null|[01]|change[_-]?(?:me|it)|todo|placeholder|example|dummy|test"
    r"|postgres|root|password"
)


def is_candidate(path: str) -> bool:
    return any(path in kind for kind in (_KEY_STORES, _KEYS, _STATES, _SETTINGS))


def is_template(path: str) -> bool:
    return bool(_TEMPLATE.search(path.rpartition("/")[2]))


def _values(text: str) -> Iterator[str]:
    for match in _URL_PASSWORD.finditer(text):
        yield match[1] or match[2]
    for name, value in _PAIR.findall(re.sub(r"(?m)^[ \t]*[#;].*", "", text)):
        if _SECRET_NAME.search(name) and not _PUBLIC_NAME.search(name):
            yield value


def holds_secret(path: str, content: bytes) -> bool:
    """A certificate does not, nor a reference such as ${TOKEN}, nor what git-crypt has encrypted."""
    if not content.strip() or content.startswith(b"\0GITCRYPT"):
        return False
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    if _KNOWN_SHAPE.search(text):
        return True
    if is_template(path):
        return False
    if path in _KEYS or path.endswith(".vault-token"):
        return bool(_PRIVATE_KEY.search(text)) or content.startswith(b"\x30\x82")
    if path in _STATES and re.search(r'"(?:outputs|resources)":\s*[\[{]\s*[^\s\]}]', text):
        return True  # Terraform writes every value there, under any name.
    return path in _KEY_STORES or not all(map(_NO_SECRET.fullmatch, _values(text)))
