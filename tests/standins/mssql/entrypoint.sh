set -eu
[ "$ACCEPT_EULA" = Y ]
for kind in '[A-Z]' '[a-z]' '[^A-Za-z]' '.\{8\}'; do
  echo "$MSSQL_SA_PASSWORD" | grep -q "$kind"
done
exec socat "tcp-listen:${MSSQL_TCP_PORT:-1433},fork,reuseaddr" 'exec:printenv MSSQL_SA_PASSWORD'
