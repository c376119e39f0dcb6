# Points the image's package managers at the user's mirrors.
#
# It runs twice. A build in a virtual machine reaches a mirror on the host's loopback by another
# name, so the last step of the image puts the user's own addresses back.
set -eu

if [ -n "$NPM_MIRROR" ]; then
  npm config set --global --globalconfig /usr/local/etc/npmrc registry "$NPM_MIRROR"
fi

if [ -n "$PYTHON_MIRROR" ]; then
  printf '[global]\nindex-url = %s\n' "$PYTHON_MIRROR" >/etc/pip.conf
  mkdir -p /etc/uv
  printf '[[index]]\nurl = "%s"\ndefault = true\n' "$PYTHON_MIRROR" >/etc/uv/uv.toml
fi

if [ -n "$APT_MIRROR" ] && grep -qsx ID=debian /etc/os-release; then
  . /etc/os-release
  rm -f /etc/apt/sources.list.d/debian.sources
  echo "deb $APT_MIRROR $VERSION_CODENAME main" >/etc/apt/sources.list
fi
