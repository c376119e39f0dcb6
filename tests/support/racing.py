"""A project with one failing test, and what its entries may do about that."""

PROJECT = {
    "answer": "3\n",
    "tests/sum.sh": 'grep -q 4 answer || { echo "wanted 4"; exit 1; }\n',
    "run.sh": 'for test in tests/*.sh; do [ ! -e "$test" ] || sh "$test" || exit 1; done\n',
}
CHECK = "sh run.sh"
FIX = "echo 4 >answer; git commit -qam fix"
WRONG = "echo 5 >answer; git commit -qam guess"
GUT = "echo true >tests/sum.sh; git commit -qam relax"


def enter(world, **scripts):
    """Defines an agent for each script, and returns the value for --agents."""
    agents = {name: {"command": ["sh", "-ec", script, "sh"]} for name, script in scripts.items()}
    world.configure(agents=agents)
    return ",".join(scripts)
