printf 'Content-Type: text/plain\r\n\r\n'
psql -Atq -c 'create table if not exists orders ()' -c 'insert into orders default values' \
  -c 'select count(*) from orders'
redis-cli -h cache incr visits
