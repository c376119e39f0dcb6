"""A company's CA works when the user names it, on every Python."""

import http.client
import ssl

import pytest

from sandgate.gateway.transport.link import tls_context

MAKE = """
printf '[req]\\ndistinguished_name=n\\n[n]\\n[ca]\\nbasicConstraints=CA:TRUE\\n' >ca.cnf
echo subjectAltName=IP:127.0.0.1 >leaf.cnf
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=company -config ca.cnf -extensions ca -keyout ca.key -out ca.pem
openssl req -newkey rsa:2048 -nodes -subj /CN=api -config ca.cnf -keyout leaf.key -out leaf.csr
openssl x509 -req -sha256 -in leaf.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile leaf.cnf -out leaf.pem
"""


def test_a_ca_whose_constraints_are_not_critical_is_accepted_only_if_named(world, web):
    def status(*named):
        connection = http.client.HTTPSConnection(site.rule, context=tls_context(named))
        connection.request("GET", "/")
        return connection.getresponse().status

    world.run("sh", "-ec", MAKE, cwd=world.root)
    site = web("127.0.0.1", tls=(world.root / "leaf.pem", world.root / "leaf.key"))
    assert status(str(world.root / "ca.pem")) == 200
    with pytest.raises(ssl.SSLCertVerificationError):
        status()
