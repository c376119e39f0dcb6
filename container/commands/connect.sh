# Usage: connect.sh PROXY_PORT HOST PORT. This is ssh's ProxyCommand, which connects through the
# proxy.
socat=/opt/sandgate/runtime/bin/socat
[ ! -x $socat ] || exec $socat - "PROXY:127.0.0.1:$2:$3,proxyport=$1"
exec nc -X connect -x "127.0.0.1:$1" "$2" "$3"
