"""Which committed files are hidden for what they hold."""

import pytest

from sandgate.workspace.secret_content import holds_secret, is_candidate

PRIVATE = "-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----\n"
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
