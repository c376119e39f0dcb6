"""`sudo`: runs a command with the system open to changes, and saves what it has changed."""

import argparse
import os
import pwd
import re
import shlex
import signal
import subprocess
import sys

from system import pretence, saving

_SYSTEM_PATH = "/usr/local/sbin:/usr/sbin:/sbin"


def _parse(arguments: list[str]) -> argparse.Namespace:
    about = "In a sandbox, sudo can install packages and change the system, but gains no privilege."
    parser = argparse.ArgumentParser("sudo", description=about, allow_abbrev=False)
    parser.add_argument("-u", "--user", default="root")
    parser.add_argument("-D", "--chdir")
    parser.add_argument("-s", "-i", "--shell", "--login", action="store_true")
    parser.add_argument("-l", "--list", action="store_true")
    parser.add_argument("-V", "--version", action="version", version=about)
    hidden = argparse.SUPPRESS  # These change nothing, since there is no password to ask for.
    parser.add_argument("-g", "-p", "--group", "--prompt", help=hidden)
    parser.add_argument(*(f"-{letter}" for letter in "AEHKSknv"), action="store_true", help=hidden)
    long_names = ("--preserve-env", "--set-home", "--non-interactive", "--stdin", "--validate")
    parser.add_argument(*long_names, action="store_true", help=hidden)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args([re.sub("^(--preserve-env)=.*", r"\1", word) for word in arguments])
    if given.command[:1] == ["--"]:
        del given.command[0]
    return given


def _variables_for(user: str) -> dict[str, str]:
    try:
        account = pwd.getpwuid(int(user[1:])) if re.fullmatch(r"#\d+", user) else pwd.getpwnam(user)
    except KeyError:
        sys.exit(f"sudo: unknown user {user}")
    variables = {"DEBIAN_FRONTEND": "noninteractive", **os.environ, **pretence.variables()}
    for kind in ("", "E", "S", "F"):
        variables[f"FAKEROOT{kind}UID"] = str(account.pw_uid)
        variables[f"FAKEROOT{kind}GID"] = str(account.pw_gid)
    return variables | {
        "PATH": f"{os.environ.get('PATH', os.defpath)}:{_SYSTEM_PATH}",
        "USER": account.pw_name,
        "LOGNAME": account.pw_name,
        "SUDO_UID": str(os.getuid()),
        "SUDO_GID": str(os.getgid()),
    }


def _run(argv: list[str], variables: dict[str, str], folder: str | None) -> int:
    try:
        child = subprocess.Popen(argv, env=variables, cwd=folder, close_fds=False)
    except OSError as error:
        reason = "command not found" if isinstance(error, FileNotFoundError) else error.strerror
        sys.exit(f"sudo: {error.filename}: {reason}")
    for number in (signal.SIGINT, signal.SIGQUIT):  # A terminal sends these to the child too.
        signal.signal(number, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: child.send_signal(received))
    code = child.wait()
    return code if code >= 0 else 128 - code


def main(arguments: list[str]) -> int:
    given = _parse(arguments)
    argv: list[str] = given.command
    if given.list:
        print("(ALL) NOPASSWD: ALL")
    if given.list or not (argv or given.shell):
        return 0
    is_outermost = "SUDO_UID" not in os.environ
    problems = saving.restore() if is_outermost else []
    pretence.open_system()
    variables = _variables_for(given.user)
    while argv and re.match(r"\w+=", argv[0]):
        name, _, value = argv.pop(0).partition("=")
        variables[name] = value
    if given.shell:
        argv = ["/bin/bash", "-c", shlex.join(argv)] if argv else ["/bin/bash"]
    packages_before = saving.packages_stamp()
    code = _run(argv or ["true"], variables, given.chdir)
    # The supervisor saves as the sandbox ends. An install is saved now too, to outlast a crash.
    if is_outermost and saving.packages_stamp() != packages_before:
        problems += saving.save()
    for problem in problems:
        print(f"sudo: {problem}", file=sys.stderr)
    return code
