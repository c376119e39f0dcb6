"""Judges by its content whether a file with a suspicious name really holds a secret. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sandgate.base.logs import KEY_SHAPES
from sandgate.config.globs import Globs, is_exception

_KEY_STORES = Globs(
    (
        *("*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx"),
        *("!*truststore*", "!trust.*", "!cacerts*", "!debug.keystore"),  # These are public.
    ),
    ignore_case=True,
)
_KEYS = Globs(("*.pem", "*.key", "*.ppk", "*.p8", "*.asc", ".vault-token"), ignore_case=True)
# These names only hint at a key, so such a file counts only if a whole private key is in it.
_OTHER_KEYS = Globs(
    (
        *("*_rsa", "*_dsa", "*_ecdsa", "*_ed25519", "id_[rd]sa*", "id_ecdsa*", "id_ed25519*"),
        *(
            "*[_-]key",
            "*.key.*",
            "*.pem.*",
            "privkey*",
            "**/.ssh/*",
            "*key*.json",
            "*adminsdk*.json",
        ),
    ),
    ignore_case=True,
)
# A folder named `credentials` may be a package of source code, which only mentions secrets.
_PACKAGE_OF_CODE = re.compile(
    r"(^|/)credentials/.*\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|c|cc|cpp|h)$"
)
_TERRAFORM_STATES = Globs(("*.tfstate", "*.tfstate.*"), ignore_case=True)
_SETTINGS = Globs(
    (
        *(".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".dev.vars"),
        *("*.tfvars", "*.tfvars.json", "key.properties", "keystore.properties"),
        *("credentials", "credentials.toml", "*credentials*.json", ".git-credentials"),
        *(".npmrc", ".yarnrc.yml", ".pypirc", "pip.conf", "auth.json", "nuget.config"),
        *("gradle.properties", "**/.m2/settings.xml", ".s3cfg", ".boto", ".my.cnf", "_netrc"),
        *(".dockercfg", "**/.docker/config.json", "kubeconfig", "*.kubeconfig", "**/.kube/config"),
        *("*service*account*.json", "client_secret*.json", "secrets.json", "secrets.y*ml"),
        *("secret.y*ml", "secrets.toml", "**/.aws/config", ".terraformrc"),
    ),
    ignore_case=True,
)
_CANDIDATES = Globs(
    (
        pattern
        for kind in (_KEY_STORES, _KEYS, _OTHER_KEYS, _TERRAFORM_STATES, _SETTINGS)
        for pattern in kind.patterns
        if not is_exception(pattern)
    ),
    ignore_case=True,
)
# Files in these folders, such as translations, mention passwords and tokens but hold none.
_ABOUT_SECRETS = re.compile(
    r"(?i)(?:^|/)(?:locales?|i18n|l10n|langs?|translations?|messages|\.github/workflows)/"
)
_TEMPLATE = re.compile(r"(?i)example|sample|template|\.tm?pl\b|\.dist\b|\.defaults?\b")
_KNOWN_SHAPE = re.compile(KEY_SHAPES)
_WHOLE_PRIVATE_KEY = re.compile(
    r"PRIVATE KEY-----(?:\s|\\[rn])+(?:Proc-Type|[\w+/]{12})|PuTTY-User"
)
_PRIVATE_KEY = re.compile(
    r"PRIVATE KEY(?: BLOCK)?-----|PuTTY-User-Key-File|\A\s*[\w+/=.-]{16,}\s*\Z"
)
_NAME_AND_VALUE = re.compile(
    r"""(?<![\w.-])([\w.-]++)["']?(?:[ \t]*[=:][ \t]*|>| value=)(?=["']?([^\s"',<]*))"""
)
_IN_NETRC = re.compile(r"\b(password)\s+(\S+)")
# Any value of a variable with such a name counts as a secret.
_SECRET_NAME = re.compile(
    r"(?i)(?:pass(?:word|wd|phrase)?|pwd|secrets?|token|credentials?|auth|authident"
    r"|(?:api|access|private|secret_|account|master|signing|encryption|client)[_.-]?key"
    r"(?:.?(?:base|data))?)(?:_\d+)?\Z"
)
# With a name like these, or in a comment, a value counts only if it looks randomly generated.
_SUGGESTIVE_NAME = re.compile(r"(?i)pass|pwd|secret|token|key|credential|salt|dsn")
_PUBLIC_NAME = re.compile(
    r"(?i)public|publishable|site_?key|bypass|project_?key|(?:file|path|ur[il]|name|id|arn)\Z"
)
_GENERATED = re.compile(r"(?=.*[A-Za-z])(?=(?:.*\d){2}).{10,}")
_URL_PASSWORD = re.compile(
    r"://([^/:@\s]*):(?!\1@)([^/\s]+)@|://([\w-]{20,})@"
    r"|(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/\S+/([\w-]{16,})"
)
# Values that are not secrets: a reference to a variable, a path, something encrypted, or a
# placeholder.
_NO_SECRET = re.compile(
    r"|(?:[%{<(\[~`]|\$[{(]|\./|/[a-z_.-]+(?:/|\Z)).*|\$[A-Z_][A-Z_\d]*|[$!][A-Za-z_:]+"
    r"|(?i:(?:ENC\[|encrypted:|op://|vault:|env[(.:]|your[_-]).*|x{3,}|[*.|>-]+"
    r"|true|false|yes|no|none|null|[01]|change[_-]?(?:me|it)|todo|placeholder|example|dummy|test"
    r"|postgres|root|password)"
)


def is_candidate(path: str) -> bool:
    return path in _CANDIDATES and not _PACKAGE_OF_CODE.search(path)


def is_template(path: str) -> bool:
    return bool(_TEMPLATE.search(path.rpartition("/")[2]))


def _possible_secrets(path: str, text: str) -> Iterator[str]:
    """The values in `text` that stand where a secret would, such as a password in a URL."""
    for match in _URL_PASSWORD.finditer(text):
        yield match[2] or match[3] or match[4]
    for line in text.splitlines():
        is_comment = line.lstrip().startswith(("#", ";"))
        for name, value in (_IN_NETRC if path.endswith("netrc") else _NAME_AND_VALUE).findall(line):
            is_plain = _SECRET_NAME.search(name) and not is_comment
            is_likely = _SUGGESTIVE_NAME.search(name) and _GENERATED.match(value[:200])
            if (is_plain or is_likely) and not _PUBLIC_NAME.search(name):
                yield value


def holds_secret(path: str, content: bytes) -> bool:
    """Whether the content of the file at `path` includes a secret.

    A certificate is not one, nor is a reference such as ${TOKEN}, nor a file that git-crypt has
    encrypted.
    """
    if not content.strip() or content.startswith(b"\0GITCRYPT"):
        return False
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    if _KNOWN_SHAPE.search(text):
        return True
    if is_template(path):
        return False
    if path in _KEY_STORES or _WHOLE_PRIVATE_KEY.search(text):
        return True
    if path in _KEYS:
        return bool(_PRIVATE_KEY.search(text)) or content.startswith(b"\x30\x82")
    if (
        path in _TERRAFORM_STATES
    ):  # A Terraform state holds all its resources' values, under any name.
        return bool(re.search(r'"(?:outputs|resources)":\s*[\[{]\s*[^\s\]}]', text))
    if path not in _SETTINGS or _ABOUT_SECRETS.search(path):
        return False
    return not all(map(_NO_SECRET.fullmatch, _possible_secrets(path, text)))
