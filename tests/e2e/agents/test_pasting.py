"""Images from a real X clipboard, and dragged files, on their way to the scripted model."""

import base64
import json
import re
import struct
import time

import pytest
from support.agents import KEYS, MODEL, PROMPTS
from support.pictures import Display, png
from support.tiers import in_ci
from support.world import eventually


def sizes_received(api):
    """Agents may encode an image anew, so it is known by its size."""
    sizes = set()
    for encoded in re.findall(r"(?:iVBORw0KGgo|/9j/)[\w+/]{200,}=*", json.dumps(api.requests)):
        image = base64.b64decode(encoded)
        if frame := re.match(rb"(?s)\xff\xd8.*?\xff[\xc0\xc2]\0.\x08(.{4})", image):
            sizes.add(struct.unpack(">HH", frame[1])[::-1])
        else:
            sizes.add(struct.unpack(">II", image[16:24]))
    return sizes


@pytest.mark.parametrize("agent", in_ci(KEYS, "claude", "codex"))
def test_the_model_receives_a_pasted_and_a_dragged_image(world, model, terminal, closing, agent):
    api = model("true", "--log-bodies")
    api.serve(world, KEYS[agent])
    display = closing(Display())
    world.env |= display.env
    display.copy(png(61, 37), "image/png")
    dragged = world.user_home / "Screen Shot.png"
    dragged.write_bytes(png(43, 59))
    screen = terminal(world)
    screen.type(" ".join(["agent-start", agent, "-y", "--", *MODEL.get(agent, ())]))
    screen.wait(PROMPTS[agent])
    world.sg("tell", "hello")  # This finds out when the input box is ready.
    eventually(lambda: world.sg("ls", "--json").json[0]["activity"] == "done", 60)

    screen.keys("C-v")
    eventually(lambda: world.agent("ls ~/pasted 2>/dev/null | wc -l") == "1")
    screen.tmux("set-buffer", f"'{dragged}' ")
    screen.tmux("paste-buffer", "-p")
    eventually(lambda: world.agent("ls ~/pasted | wc -l") == "2")
    time.sleep(1)  # Agents take an Enter that closely follows a paste for a part of it.
    screen.keys("-l", " look")
    time.sleep(0.5)
    screen.keys("Enter")
    if agent == "gemini":  # It asks about any file that is outside its folder.
        screen.wait("allow this read")
        screen.keys("Enter")
    if agent in ("pi", "gemini"):  # These give the model the paths, for its tool that reads files.
        eventually(lambda: len(set(re.findall(r"pasted/\w+\.png", json.dumps(api.requests)))) == 2)
    else:
        eventually(lambda: sizes_received(api) == {(61, 37), (43, 59)})
    assert world.agent("git status --porcelain --ignored") == ""
    screen.keys("C-]")
    assert "Screen Shot.png" in screen.wait("copied into the sandbox: the clipboard's image")
