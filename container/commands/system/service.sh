#!/bin/sh
# `service` is a link to this. Debian's own empties the environment, which ends the pretence of root.
[ -f "/etc/init.d/${1:-}" ] || exec /usr/sbin/service "$@"
script=/etc/init.d/$1
shift
exec sudo "$script" "$@"
