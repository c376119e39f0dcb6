"""Sizes, durations, dollars and tokens, as people write them."""

from __future__ import annotations

import re

_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(?:i?b|i)?|b)", re.IGNORECASE | re.ASCII)
_SPAN = re.compile(
    r"(\d{1,9}(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?) ?",
    re.ASCII,
)
_AMOUNT = r"(\d{1,12}(?:\.\d{1,9})?)"
_DOLLARS = re.compile(rf"\$ ?{_AMOUNT}|{_AMOUNT} ?(?:usd|\$)", re.ASCII)
_TOKENS = re.compile(rf"{_AMOUNT} ?([km])?", re.ASCII)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_size(text: str) -> int:
    """Parse a size such as `512m` into bytes. As in Docker, every unit is a power of 1024."""
    if match := _SIZE.fullmatch(text.strip()):
        power = " kmgt".index((match[2] or " ").lower())
        if size := int(float(match[1]) * 1024**power):
            return size
    raise ValueError("write a size above zero with its unit, such as 512m or 4g")


def parse_duration(text: str) -> int:
    """Parse a duration such as `1h30m` into seconds."""
    text = text.strip().lower()
    parts = _SPAN.findall(text)
    seconds = int(sum(float(number) * _SECONDS[unit[0]] for number, unit in parts))
    if not seconds or _SPAN.sub("", text):
        raise ValueError("write a duration above zero with its unit, such as 90s, 30m or 8h")
    return seconds


def show_size(size: float) -> str:
    for unit in "bkmg":
        if size < 1024:
            return f"{round(size, 1):g}{unit}"
        size /= 1024
    return f"{round(size, 1):g}t"


def show_duration(seconds: float) -> str:
    """Show a duration in its two largest units, such as `1h30m`."""
    left, parts = max(0, int(seconds)), list[str]()
    for unit, length in _SECONDS.items():
        number, left = divmod(left, length)
        if number or parts:
            parts.append(f"{number}{unit}" if number else "")
    return "".join(parts[:2]) or "0s"


def parse_dollars(text: str) -> float:
    match = _DOLLARS.fullmatch(text.strip().lower())
    if not match or not float(match[1] or match[2]):
        raise ValueError("write an amount above zero in US dollars, such as 5usd or $0.50")
    return float(match[1] or match[2])


def parse_price(text: str) -> float:
    """Like `parse_dollars`, but a price may be zero."""
    match = _DOLLARS.fullmatch(text.strip().lower())
    if not match:
        raise ValueError("write an amount in US dollars, such as 3usd, $0.50 or 0usd")
    return float(match[1] or match[2])


def parse_tokens(text: str) -> int:
    """Parse a number of tokens. Unlike in a size, k is 1,000 and m is a million."""
    match = _TOKENS.fullmatch(text.strip().lower())
    tokens = round(float(match[1]) * 1000 ** " km".index(match[2] or " ")) if match else 0
    if not tokens:
        raise ValueError("write a number above zero, such as 50000, 500k or 2m")
    return tokens


def show_dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}"
