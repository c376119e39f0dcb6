# Copies a few programs, with their libraries, to /small.
set -eu
postgres=/usr/lib/postgresql/15
programs=$(echo $postgres/bin/initdb $postgres/bin/pg_ctl $postgres/bin/postgres $postgres/bin/psql \
  $postgres/bin/pg_isready $postgres/bin/createdb $postgres/lib/plpgsql.so $postgres/lib/dict_snowball.so \
  /usr/bin/redis-server /usr/bin/redis-cli /usr/sbin/gosu /bin/busybox)
libraries=$(ldd $programs | grep -o '/[^ :]* (' | tr -d '(' | sort -u)
mkdir -p /small/tmp /small/var/run/postgresql /small/var/lib/postgresql/data
cp -rL --parents $programs $libraries /usr/share/postgresql/15 /usr/share/zoneinfo/UTC /etc/passwd /etc/group /small
chmod 1777 /small/tmp /small/var/run/postgresql
chroot /small /bin/busybox --install -s /bin
