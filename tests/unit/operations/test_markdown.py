"""An agent's Markdown loads nothing and hides no address, as a real parser reads it."""

import random
import re

import pytest
from markdown_it import MarkdownIt

from sandgate.operations.acp.markdown import Stream, code_block, disarmed

PARSER = MarkdownIt("commonmark").enable("table")
PARSER.validateLink = lambda url: True
PIECES = [
    *("![a](", "[a](", "[a]", "![a]", "]", "(", ")", ":", "[a]: ", "<", ">", "\\", "!", "`", "``"),
    *("http://x.invalid/a", "file:///etc/passwd", "../up", "word", "inside", "&#47;", "\u00a0"),
    *("![a](http://x.invalid)", "<img src=x>", "<img\nsrc=x>", "<div>", "<!--", "<a:b>", "<style>"),
    *("\n", "\n", "\n\n", "\r", " ", "    ", "- ", "> ", "|", "\n|-|\n", "mermaid"),
    *(
        "```",
        "\n```\n",
        "\n```\n",
        "\n````\n",
        "\n  ```\n",
        "\n- a\n  ```\n",
        "\n     ```\n",
        "\n~~~\n",
        "\n```html\n",
    ),
]


def to_clone(target):
    return "file:///clone/inside" if target == "inside" else None


def acting_parts(text):
    for block in PARSER.parse(text):
        for token in (block, *(block.children or ())):
            target = token.attrs.get("src") or token.attrs.get("href") or ""
            if not re.fullmatch(r"[\w,%]*|file:///clone/inside", target):
                yield target
            if token.type.startswith("html") and re.search(r"<[a-z][^<>]*=|<style", token.content):
                yield token.content
            if token.type == "fence" and token.info.strip().startswith("mermaid"):
                yield token.info


def test_no_text_acts_however_it_is_cut_or_interrupted():
    chance, armed = random.Random(31), 0
    for _ in range(3000):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 24)))
        armed += any(acting_parts(text))
        stream, messages, rest = Stream(to_clone), [""], text
        while rest:
            cut = chance.randint(1, 9)
            messages[-1] += stream.feed(rest[:cut])
            rest = rest[cut:]
            if chance.random() < 0.1:  # Some editors begin a new message here, and others do not.
                messages[-1] += stream.flush() if chance.random() < 0.5 else ""
                stream.interrupt()
                messages.append("")
        messages[-1] += stream.flush()
        for shown in (*messages, "".join(messages), disarmed(text, to_clone)):
            assert not list(acting_parts(shown)), (text, messages)
    assert armed > 500


@pytest.mark.parametrize(
    "text",
    [
        "Plain *text*, with `code`, a < b, and https://example.com/a.",
        "Use `Vec<String>`, `vec![1]`, `Map<K, V>` and `handlers[name](event)`.",
        'See:\n\n```html\n<img src="a.png">\n![](http://example.com)\n```\n\nDone',
        code_block("```\n<a href=x>\n``"),
    ],
)
def test_ordinary_text_and_code_stay_as_they_are(text):
    stream = Stream(to_clone)
    assert "".join(map(stream.feed, text + "\n")) == text + "\n"


def test_code_after_html_is_disarmed_where_the_editor_may_begin_a_message():
    stream = Stream(to_clone)
    stream.feed("word")
    stream.interrupt()
    assert not list(acting_parts(stream.feed("<div>\n```\n<img src=x>\n")))


def test_a_link_shows_its_address_and_a_terminal_gets_no_command():
    text = "[a](inside) [b](https://example.com) \x1b[31mred\x1b]52;c;?\x07"
    shown = "[a](file:///clone/inside) [b] (https://example.com) red\\x1b]52;c;?\\x07"
    assert disarmed(text, to_clone) == shown


def test_code_in_a_list_moves_to_the_margin_and_stays_whole():
    text = "1. Do:\n   ```html\n   <a href=x>\n     f[0](x.y)\n   ```\n\n```\n<b c=d>\n```\n"
    stream = Stream(to_clone)
    assert "".join(map(stream.feed, text)) == text.replace("\n   ", "\n")
