"""Writes certificates as a JKS key store, the one format that every version of Java reads."""

import base64
import hashlib
import re
import struct

_MAGIC, _VERSION, _TRUSTED_CERTIFICATE = 0xFEEDFEED, 2, 2
_PASSWORD, _SALT = "changeit", b"Mighty Aphrodite"  # The format's checksum starts with these.
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")


def _text(value: str) -> bytes:
    return struct.pack(">H", len(value)) + value.encode()


def from_pem(bundle: bytes) -> bytes:
    """A key store with the certificates of a PEM bundle.

    `keytool` is not used, since it would take half a second at each start, and an inner container
    may not have it.
    """
    certificates = list(dict.fromkeys(map(base64.b64decode, _PEM.findall(bundle))))
    parts = [struct.pack(">III", _MAGIC, _VERSION, len(certificates))]
    for number, certificate in enumerate(certificates):
        parts += [struct.pack(">I", _TRUSTED_CERTIFICATE), _text(f"authority-{number}")]
        parts += [struct.pack(">Q", 0), _text("X.509"), struct.pack(">I", len(certificate))]
        parts.append(certificate)
    store = b"".join(parts)
    return store + hashlib.sha1(_PASSWORD.encode("utf-16-be") + _SALT + store).digest()
