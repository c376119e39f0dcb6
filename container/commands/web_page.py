"""Reads a web page as text, for the `fetch` tool.

Some agents' own tools refuse every host here, because names resolve to loopback addresses.
"""

import http.client
import os
import re
import ssl
import urllib.request
from html.parser import HTMLParser
from urllib.error import HTTPError
from urllib.parse import urljoin

_PROXY = "http://127.0.0.1:7780"
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_MOST_BYTES, _MOST_CHARACTERS, _TIMEOUT = 5 * 1024**2, 30_000, 60
_UNSEEN = {"script", "style", "svg", "template"}
_BLOCKS = {
    "p",
    "div",
    "br",
    "li",
    "tr",
    "pre",
    "dt",
    "dd",
    "title",
    *(f"h{n}" for n in range(1, 7)),
}


class _Text(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._url, self._link, self._is_seen = url, "", True

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_seen &= tag not in _UNSEEN
        self.parts.append("\n" if tag in _BLOCKS else " " if tag in ("td", "th") else "")
        if tag == "a":
            self._link = dict(attrs).get("href") or ""

    def handle_endtag(self, tag: str) -> None:
        self._is_seen |= tag in _UNSEEN
        if tag == "a" and self._link and not self._link.startswith("#"):
            self.parts.append(f" <{urljoin(self._url, self._link)}>")

    def handle_data(self, data: str) -> None:
        if self._is_seen:
            self.parts.append(data)


def _whole_text(url: str) -> str:
    if not re.match(r"(?i)https?://", url):
        raise ValueError("give an address that starts with http:// or https://")
    os.environ.setdefault("no_proxy", "localhost,127.0.0.1,::1")
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({"http": _PROXY, "https": _PROXY}),
        urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=_CERTIFICATES)),
    )
    with opener.open(url, timeout=_TIMEOUT) as reply:
        body: bytes = reply.read(_MOST_BYTES)
    text = body.decode(reply.headers.get_content_charset("utf-8"), errors="replace")
    if "\0" in text:
        raise ValueError("it is not text; download it with curl")
    if "html" not in reply.headers.get_content_type():
        return text
    page = _Text(reply.url)
    page.feed(text)
    page.close()
    return re.sub(r"\n\s*\n", "\n\n", "".join(page.parts)).strip()


def read(url: str, start: int) -> str:
    try:
        text = _whole_text(url)
    except HTTPError as error:
        return f"{error}\n{error.read(1000).decode(errors='replace')}"
    except (OSError, ValueError, LookupError, http.client.HTTPException) as error:
        return f"Cannot read {url}: {error}. If its host is not allowed, call request_access."
    end = start + _MOST_CHARACTERS
    return text[start:end] + (f"\n[There is more: pass start={end}.]" if text[end:] else "")
