set -eu
if [ "$1" = redis-server ]; then
  chown redis .
  exec gosu redis "$@"
fi
exec "$@"
