"""Bedrock's side of the scripted model: it checks signatures, and writes binary event streams.

Both are written from AWS's specifications and use no library of AWS's, so that they test the
library with which Sandgate signs and reads.
"""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from datetime import UTC, datetime
from email.message import Message
from typing import Any
from urllib.parse import parse_qsl, quote

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_AUTHORIZATION = (
    r"AWS4-HMAC-SHA256 Credential=(?P<id>\w+)/(?P<scope>\d{8}/[\w-]+/[\w-]+/aws4_request),"
    r" ?SignedHeaders=(?P<headers>[\w;-]+), ?Signature=(?P<signature>\w+)"
)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def signer(method: str, target: str, headers: Message, body: bytes, secret: str) -> str | None:
    """The access key's id and the signature's scope, if the request is rightly signed."""
    given = re.fullmatch(_AUTHORIZATION, headers.get("Authorization", ""))
    if not given:
        return None
    names, date = given["headers"].split(";"), headers.get("X-Amz-Date", "")
    must_be_signed = {"host", *(n.lower() for n in headers if n.lower().startswith("x-amz-"))}
    age = datetime.now(UTC) - datetime.strptime(date, "%Y%m%dT%H%M%S%z")
    if not must_be_signed <= set(names) or abs(age.total_seconds()) > 300:
        return None
    path, _, query = target.partition("?")
    pairs = sorted((quote(k, ""), quote(v, "")) for k, v in parse_qsl(query, True))
    canonical = [
        method,
        quote(path),  # Every service but S3 encodes the path a second time.
        "&".join(map("=".join, pairs)),
        "".join(f"{name}:{' '.join(headers.get(name, '').split())}\n" for name in names),
        given["headers"],
        _sha256(body),
    ]
    signed = ["AWS4-HMAC-SHA256", date, given["scope"], _sha256("\n".join(canonical).encode())]
    key = f"AWS4{secret}".encode()
    for part in [*given["scope"].split("/"), "\n".join(signed)]:
        key = hmac.digest(key, part.encode(), "sha256")
    return f"{given['id']}/{given['scope']}" if key.hex() == given["signature"] else None


def frame(kind: str, event: dict[str, Any]) -> bytes:
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(text)) + text.encode()
        for name, text in named.items()
    )
    payload = json.dumps(event).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def chunk(event: dict[str, Any]) -> bytes:
    """An event of the model's own format, as `invoke-with-response-stream` wraps it."""
    return frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})
