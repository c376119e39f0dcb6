# Sourced by the other scripts: a virtual environment of the checkout's own, and an engine.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

say() { printf '\n== %s\n' "$*" >&2; }
fail() { printf 'error: %s\nhint:  %s\n' "$1" "$2" >&2; exit 1; }
debian_root() { [[ $EUID -eq 0 && -f /etc/debian_version ]]; }

# On Debian as root, installs what is missing. Elsewhere it leaves that to the user.
packages() {
  debian_root || return 0
  [[ $(dpkg-query -W -f '${Status}\n' "$@" 2>/dev/null | grep -c 'ok installed') -eq $# ]] && return
  say "Installing $*"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# Usage: make_venv FOLDER PIP_ARGUMENTS...
make_venv() {
  local venv=$PWD/$1 python stamp
  shift
  stamp=$venv/installed-$(cat pyproject.toml constraints.txt - <<<"$PWD" | cksum | cut -d' ' -f1)
  if [[ ! -f $stamp ]]; then
    command -v python3 >/dev/null || packages python3
    python3 -c 'import ensurepip' 2>/dev/null || packages python3-venv
    for python in python3 python3.{14,13,12,11} ''; do
      "$python" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    done
    [[ -n $python ]] || fail "no Python 3.11 or later with venv was found" "install one"
    say "Making $venv"
    "$python" -m venv "$venv"
    "$venv/bin/pip" install --quiet --constraint constraints.txt "$@"
    touch "$stamp"
  fi
  export PATH=$venv/bin:$PATH
}

# Uses the engine that Sandgate itself would, and pins it, since later steps get another home.
find_engine() {
  command -v git >/dev/null || packages git
  command -v git >/dev/null || fail "git was not found" "install git 2.38 or later"
  local probe='
import sys
from sandgate.backends import registry
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
try:
    endpoint = registry.current_endpoint(Home.find())
    if endpoint.on_demand and sys.argv[1] == "private":
        sys.exit("no engine is running")
    registry.backend_at(endpoint).probe()
except SandgateError as error:
    sys.exit(error.cause)
print("" if endpoint.on_demand else endpoint.url)'
  # `scripts/engine` installs the podman program, which is then no sign of an engine of the user's.
  local preferred=any
  ! debian_root || preferred=private
  if ! DOCKER_HOST=$(python -c "$probe" "$preferred"); then
    debian_root || fail "no container engine answers" \
      "install and start Docker (Docker Desktop on a Mac) or Podman, then run this again"
    say "No engine answers, so this starts a private one; \`scripts/engine down\` stops it"
    DOCKER_HOST=$(scripts/engine up)
    say "To use it yourself: export DOCKER_HOST=$DOCKER_HOST"
  fi
  export DOCKER_HOST
}
