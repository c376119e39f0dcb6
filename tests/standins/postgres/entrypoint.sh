set -eu
if [ "$(id -u)" = 0 ]; then
  chown postgres "$PGDATA" /var/run/postgresql
  chmod 700 "$PGDATA"
  exec gosu postgres sh "$0" "$@"
fi
user=${POSTGRES_USER:-postgres}
method=${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}
[ "$method" = trust ] || : "${POSTGRES_PASSWORD:?the superuser needs a password}"
echo "${POSTGRES_PASSWORD:-}" >/tmp/password
initdb --no-sync --username "$user" --pwfile /tmp/password --auth-host "$method"
pg_ctl -w -o "-c listen_addresses=''" start
[ "${POSTGRES_DB:-$user}" = postgres ] || createdb -U "$user" "${POSTGRES_DB:-$user}"
sleep 1 # It now says that it is ready, and is about to restart.
pg_ctl -w -m fast stop
exec "$@" -c listen_addresses='*'
