set -eu
[ "$1" = postgres ] || exec "$@"
if [ "$(id -u)" = 0 ]; then
  chown -R postgres "$PGDATA"
  exec gosu postgres sh "$0" "$@"
fi
chmod 700 "$PGDATA"
if [ ! -f "$PGDATA/PG_VERSION" ]; then
  user=${POSTGRES_USER:-postgres}
  echo "${POSTGRES_PASSWORD:?the superuser needs a password}" >/tmp/password
  initdb --no-sync --username "$user" --pwfile /tmp/password
  echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
  pg_ctl -w -t 600 -o "-c listen_addresses=''" start
  [ "${POSTGRES_DB:-$user}" = postgres ] || createdb -U "$user" "${POSTGRES_DB:-$user}"
  pg_ctl -w -t 600 -m fast stop
fi
exec "$@" -c listen_addresses='*'
