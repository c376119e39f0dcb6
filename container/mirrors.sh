# Points the image's package managers at the user's mirrors, and trusts the user's CAs.
set -eu

# A slim base has no CA bundle yet, and an apt mirror may need one to supply it.
mkdir -p /etc/ssl/certs
touch "$SSL_CERT_FILE"
find /usr/local/share/ca-certificates/sandgate -name '*.crt' -exec cat {} + >>"$SSL_CERT_FILE"

if [ -n "$NPM_MIRROR" ]; then
  npm config set --global registry "$NPM_MIRROR"
fi
if [ -n "$PYTHON_MIRROR" ]; then
  printf '[global]\nindex-url = %s\n' "$PYTHON_MIRROR" >/etc/pip.conf
  mkdir -p /etc/uv
  printf '[[index]]\nurl = "%s"\ndefault = true\n' "$PYTHON_MIRROR" >/etc/uv/uv.toml
fi
if [ -n "$APT_MIRROR" ]; then
  . /etc/os-release
  rm -f /etc/apt/sources.list.d/debian.sources
  echo "deb $APT_MIRROR $VERSION_CODENAME main" >/etc/apt/sources.list
fi
