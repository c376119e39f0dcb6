# Points the image's package managers at the user's mirrors.
#
# It runs twice. A build in a virtual machine reaches a mirror on the host's loopback by another
# name, so the last step of the image puts the user's own addresses back.
set -eu

if [ -n "$NPM_MIRROR" ]; then
  npm config set --global --globalconfig /usr/local/etc/npmrc registry "$NPM_MIRROR"
  # Node's image has Yarn 1, which looks for its settings beside Node.
  settings=$(node -p 'path.resolve(process.execPath, "../../etc")')
  mkdir -p "$settings"
  printf 'registry "%s"\n' "$NPM_MIRROR" >"$settings/yarnrc"
fi

if [ -n "$PYTHON_MIRROR" ]; then
  printf '[global]\nindex-url = %s\n' "$PYTHON_MIRROR" >/etc/pip.conf
  mkdir -p /etc/uv
  printf '[[index]]\nurl = "%s"\ndefault = true\n' "$PYTHON_MIRROR" >/etc/uv/uv.toml
fi

has_suite() { /usr/lib/apt/apt-helper download-file "$1/dists/$2/InRelease" "$(mktemp -u)" >/dev/null 2>&1; }

# The image has Debian's updates, so a package such as libc6-dev fits it only if it comes from
# there too. Mirrors keep the security updates beside the main archive, if they have them at all.
list_sources() {
  echo "deb MIRROR $VERSION_CODENAME main"
  if has_suite "$APT_MIRROR" "$VERSION_CODENAME-updates"; then
    echo "deb MIRROR $VERSION_CODENAME-updates main"
  fi
  if has_suite "$APT_MIRROR" "$VERSION_CODENAME-security"; then
    echo "deb MIRROR $VERSION_CODENAME-security main"
  elif has_suite "$APT_MIRROR-security" "$VERSION_CODENAME-security"; then
    echo "deb MIRROR-security $VERSION_CODENAME-security main"
  else
    # Keep the image's own source of them.
    apt-get indextargets --no-release-info --format 'deb $(SITE) $(RELEASE) main' \
      "Release: $VERSION_CODENAME-security" | sort -u
  fi
}

if [ -n "$APT_MIRROR" ] && grep -qsx ID=debian /etc/os-release; then
  . /etc/os-release
  template=/etc/apt/sandgate-sources # The second run has no network, so it goes by the first.
  [ -e $template ] || list_sources >$template
  rm -f /etc/apt/sources.list.d/debian.sources
  while read -r kind address rest; do
    case $address in MIRROR*) address=$APT_MIRROR${address#MIRROR} ;; esac
    echo "$kind $address $rest"
  done <$template >/etc/apt/sources.list
fi
