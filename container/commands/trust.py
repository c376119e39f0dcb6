"""Adds the certificate on stdin to those that the sandbox trusts."""

import os
import sys
from pathlib import Path

import java_store

FILES, OF_THE_IMAGE = Path("/run/sandgate"), Path("/opt/sandgate/certificates.crt")
ENGINE = Path("/sandgate/engine")

authority = sys.stdin.buffer.read()
bundle = (OF_THE_IMAGE.read_bytes() if OF_THE_IMAGE.exists() else b"") + b"\n" + authority
(FILES / "authority.crt").write_bytes(authority)
(FILES / "cacerts").write_bytes(java_store.from_pem(bundle))
if (ENGINE / "docker.sock").is_socket():
    (ENGINE / "certificates.crt").write_bytes(bundle)
(FILES / ".certificates").write_bytes(bundle)
os.replace(FILES / ".certificates", FILES / "certificates.crt")
