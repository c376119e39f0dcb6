# Fits Sandgate's runtime into an image that is not Debian with Node.
set -eu
runtime=/opt/sandgate/runtime

if ! "$runtime/bin/node" --version; then
  echo "Sandgate needs an image with glibc 2.28 or later. Alpine has none: use its Debian variant." >&2
  exit 1
fi
[ -e /bin/bash ] || ln -s "$runtime/bin/bash" /bin/bash
mkdir -p /etc/ssl/certs /etc/ssh/ssh_config.d /usr/local/etc
cat "$runtime/ssl/cacert.pem" >>"$SSL_CERT_FILE"
echo 'Include /etc/ssh/ssh_config.d/*.conf' | tee "$runtime/etc/ssh_config" >/tmp/include
grep -qs 'ssh_config\.d' /etc/ssh/ssh_config || { echo 'Host *'; cat /tmp/include; } >>/etc/ssh/ssh_config
sh /opt/sandgate/mirrors.sh
# `sudo` installs packages with it.
command -v fakeroot || ! command -v apt-get || sh /opt/sandgate/apt.sh fakeroot ||
  echo "fakeroot cannot be installed, so neither can packages in a running sandbox"
