#!/bin/sh
# update-ca-certificates runs this, once it has put a file in place of the link that leads to the
# bundle with the gateway's certificate.
bundle=/etc/ssl/certs/ca-certificates.crt
[ ! -L $bundle ] || exit 0
cat $bundle /run/sandgate/authority.crt >/run/sandgate/.certificates 2>/dev/null
mv -f /run/sandgate/.certificates /run/sandgate/certificates.crt
ln -sf /run/sandgate/certificates.crt $bundle
