set -eu
case $1 in -*) set -- mariadbd "$@" ;; esac
if [ "$(id -u)" = 0 ]; then
  mkdir -p /run/mysqld
  chown mysql: /var/lib/mysql /run/mysqld
  exec gosu mysql sh "$0" "$@"
fi
password=${MARIADB_ROOT_PASSWORD:-${MYSQL_ROOT_PASSWORD:?root needs a password}}
mariadb-install-db --auth-root-authentication-method=normal --skip-test-db >/dev/null
"$@" --skip-networking &
until mariadb -uroot -e 'select 1' >/dev/null 2>&1; do sleep 0.2; done
mariadb -uroot -e "CREATE DATABASE \`${MARIADB_DATABASE:-$MYSQL_DATABASE}\`;
  DROP USER IF EXISTS root@'127.0.0.1', root@'::1';
  CREATE USER root@'%' IDENTIFIED BY '$password'; GRANT ALL ON *.* TO root@'%';
  SET PASSWORD FOR root@localhost = PASSWORD('$password'); SHUTDOWN"
wait
exec "$@"
