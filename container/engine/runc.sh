#!/bin/sh
# Stands in for runc, so that before_runc.py sees each container come and go.
case " $* " in
  *" create "* | *" run "* | *" exec "* | *" delete "*)
    /usr/bin/python3 -ESs /opt/sandgate/engine/before_runc.py "$@" ;;
esac </dev/null >/dev/null 2>&1
# Keyrings stay closed to this container, since the user's own could be reached through them.
for word; do
  shift
  [ "$word" != --bundle ] || set -- "$@" --no-new-keyring
  set -- "$@" "$word"
done
exec /usr/sbin/runc "$@"
