"""A certificate authority for one sandbox, with which the gateway can read TLS connections.

The authority's private key is only ever in the supervisor's memory.
"""

from __future__ import annotations

import functools
import os
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from sandgate.config.addresses import as_address

_PEM = serialization.Encoding.PEM
_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _only_for(use: str) -> x509.KeyUsage:
    return x509.KeyUsage(**{name: name == use for name in _USES})


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"Sandgate {os.urandom(4).hex()}")
        draft = self._draft(self._name, self._key)
        draft = draft.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        draft = draft.add_extension(_only_for("key_cert_sign"), critical=True)
        self.certificate = draft.sign(self._key, hashes.SHA256()).public_bytes(_PEM)
        self.context_for = functools.lru_cache(256)(self._context_for)

    def _draft(self, name: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        now, ours = datetime.now(UTC), self._key.public_key()
        return (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=7))  # A virtual machine's clock can lag.
            .not_valid_after(now + timedelta(days=365))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ours), False)
        )

    def _context_for(self, host: str) -> ssl.SSLContext:
        key, address = ec.generate_private_key(ec.SECP256R1()), as_address(host)
        # When npm reaches an IP address through a proxy, it checks the certificate for `localhost`.
        names: list[x509.GeneralName] = [x509.DNSName("localhost" if address else host)]
        names += [x509.IPAddress(address)] if address else []
        # Go and Java reach a mirror on the host's loopback through a forward, at 127.0.0.1.
        if address and address.is_loopback:
            names.append(x509.IPAddress(ip_address("127.0.0.1")))
        certificate = (
            self._draft(_name(host[:64]), key)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(_only_for("digital_signature"), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.options |= ssl.OP_NO_RENEGOTIATION
        with tempfile.NamedTemporaryFile() as file:  # Python loads a key only from a file.
            plain = serialization.NoEncryption()
            file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, plain))
            file.write(certificate.public_bytes(_PEM))
            file.flush()
            context.load_cert_chain(file.name)
        return context
