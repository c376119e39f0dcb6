# Adds the certificate on stdin to those that the sandbox trusts. Its argument is the agent's PATH.
set -eu
cd /run/sandgate
cat >authority.crt
{ cat /opt/sandgate/certificates.crt 2>/dev/null || :; echo; cat authority.crt; } >.certificates
[ ! -S /sandgate/engine/docker.sock ] || cp .certificates /sandgate/engine/certificates.crt
mv .certificates certificates.crt

# Java has a store of its own.
keytool=$(PATH=$1 command -v keytool) || exit 0
store=$(find -L "$(dirname "$(readlink -f "$keytool")")/../lib" -name cacerts | head -n 1)
[ -n "$store" ] && cat "$store" >cacerts || exit 0
"$keytool" -importcert -noprompt -keystore cacerts -storepass changeit -alias sandgate -file authority.crt
