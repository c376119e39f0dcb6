"""Which committed files are hidden for what they hold."""

import json

import pytest

from sandgate.workspace.secret_content import holds_secret, is_candidate

PRIVATE = "-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----\n"
WHOLE = PRIVATE.replace("MIIE", "MIIEvQIBADANBgkq")
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nMIIE\n-----END CERTIFICATE-----\n"
# A path, a content that is a secret, and one that is not.
FILES = [
    (".env.prod", "DB_PASSWORD=k3j4h5\n", "DB_PASSWORD=${SECRET}\nPORT=80\n"),
    ("app/prod.env", "URL=postgres://me:k3j4h5@db/a\n", "URL=postgres://db/a\n"),
    (".envrc", 'export API_KEY="k3j4h5"\n', "use flake\nexport API_KEY=$(pass a)\n"),
    ("certs/tls.pem", CERTIFICATE + PRIVATE, CERTIFICATE),
    ("config/master.key", "0123456789abcdef0123456789abcdef\n", "-----BEGIN PUBLIC KEY-----\n"),
    (".aws/credentials", "[a]\naws_secret_access_key = k3j4h5\n", "[a]\nregion = eu-west-1\n"),
    (".npmrc", "//r.test/:_authToken=k3j4h5\n", "//r.test/:_authToken=${TOKEN}\nsave-exact=true\n"),
    (".git-credentials", "https://me:k3j4h5@github.com\n", ""),
    ("terraform.tfstate", '{"resources": [{"a": 1}]}', '{"outputs": {}, "resources": []}'),
    (".pypirc", "[pypi]\npassword: k3j4h5\n", "[pypi]\nusername: me\n"),
    (".m2/settings.xml", "<password>k3j4h5</password>", "<password>${env.A}</password>"),
    ("gradle.properties", "signing.password=k3j4h5\n", "org.gradle.caching=true\n"),
    ("a/service-account.json", '{"private_key": "k3j4h5"}', '{"type": "none"}'),
    (".env.prod", "API_KEY_PROD=9f8e7d6c5b4a\n", "STORAGE_KEY=app_state\nTOKEN_TTL=3600\n"),
    (".env.prod", "A_PASSWORD='$Zx81kk#q'\n", "A_PASSWORD=$OTHER\nB_TOKEN=`gh auth token`\n"),
    (".env.prod", "A_SECRET=/Zx81kkqPw0/a\n", "A_SECRET=/run/secrets/a\n"),
    (".env.prod", "# A_PASSWORD=Zx81kkqPw0\n", "# password: ask the team\n"),
    (".env.ci", "A=https://hooks.slack.com/services/T/B/madeupmadeupmadeup", "A=pg://app:app@db/"),
    ("_netrc", "machine a.test login me password k3j4h5\n", "machine a.test login me\n"),
    ("a.tfvars", 'db_password = "k3j4h5"\n', 'hash_key = "pk"\n'),
    ("k8s/secret.yaml", "data:\n  password: azNqNGg1\n", "- secretKey: db-password\n"),
    ("deploy_key", WHOLE, "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5\n"),
    ("gcp-key.json", json.dumps({"private_key": WHOLE}), '{"password": "a label"}'),
    ("locales/en/auth.json", json.dumps(WHOLE), '{"forgotPassword": "Forgot it?"}'),
]
SPELLINGS = [
    lambda text: text.encode(),
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.encode("utf-16") if text else b"",
]


@pytest.mark.parametrize(("path", "secret", "harmless"), FILES)
def test_a_file_is_judged_by_its_content_however_it_was_saved(path, secret, harmless):
    assert is_candidate(path)
    for saved in SPELLINGS:
        assert holds_secret(path, saved(secret)) and not holds_secret(path, saved(harmless))


def test_a_template_is_hidden_only_for_a_key_of_a_known_shape():
    assert not holds_secret(".env.example", b"DB_PASSWORD=secret123\n")
    assert holds_secret(".env.example", b"TOKEN=ghp_" + b"a1" * 18)


def test_source_code_in_a_package_called_credentials_is_not_judged():
    assert is_candidate("deploy/credentials/prod.json")
    assert not is_candidate("src/app/credentials/keys.py")
