#!/bin/sh
# `apt` and `apt-get` are links to this. An agent that sees itself as root leaves `sudo` out, and
# many forget `update`, though the image has no lists of packages.
is_asked() {
  for word; do
    case " $arguments " in *" $word "*) return 0 ;; esac
  done
  return 1
}
arguments=$*

if is_asked install reinstall build-dep satisfy search show download source &&
  ! ls /var/lib/apt/lists/*Release >/dev/null 2>&1; then
  sudo /usr/bin/apt-get update -qq >&2
fi
if [ -z "${SUDO_UID:-}" ] && is_asked install reinstall build-dep satisfy update upgrade \
  dist-upgrade full-upgrade remove purge autoremove autopurge clean autoclean; then
  exec sudo "/usr/bin/${0##*/}" "$@"
fi
exec "/usr/bin/${0##*/}" "$@"
