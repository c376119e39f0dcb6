# Makes these files and folders read-only in a sandbox, by giving them to a user who never runs.
# Root would not do: on a rootless engine the sandbox's user is root, though with no capability.
set -eu
find "$@" ! -uid 65533 -exec chown -h 65533 {} +
find "$@" ! -type l -perm /022 -exec chmod go-w {} +
