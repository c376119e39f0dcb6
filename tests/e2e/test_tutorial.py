"""Types the tutorial's commands into a terminal, with the real Claude on the scripted model."""

import re

from support.machine import ROOT
from support.servers import Model

TASKS = """
if [ -e greet.py ]; then echo 'print("Bye")' >>greet.py; else echo 'print("Hello")' >greet.py; fi
git add greet.py; git commit -qm "Write $(wc -l <greet.py) lines"
"""
# Every other command succeeds.
REFUSED = {"cat .env": "No such file", "example.com": "403"}


def test_every_command_does_what_the_page_says(world, model, terminal):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    api = model(TASKS)
    world.env |= {"ANTHROPIC_API_KEY": Model.KEY, "GIT_PAGER": "cat"}
    screen, shown = terminal(world, rows=50), {}
    for number, line in enumerate("".join(["cd ..\n", *blocks]).splitlines()):
        line += f" --upstream {api.url}" * ("secret add" in line)
        screen.type(f"clear; {line}; echo step {number} gave $?.")
        if line == "agent-push":
            screen.wait("Push?")
            screen.type("y")
        shown[line] = screen.wait(
            *(f"step {number} gave {digit}" for digit in range(10)), seconds=300
        )
        refusal = next((said for sign, said in REFUSED.items() if line.endswith(sign)), "")
        assert ("gave 0." in shown[line]) != bool(refusal) and refusal in shown[line], shown[line]
    assert "Hello" in shown["sandgate exec -- python3 greet.py"]
    assert "example.com:443" in shown["sandgate requests"]
    assert "runs   Bash" in shown["sandgate logs --steps --follow"]
    assert world.subjects(world.repo.parent / "hello") == [
        "Write 2 lines",
        "Add a README",
        "Write 1 lines",
        "Start the project",
    ]
