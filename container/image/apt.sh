# Installs the Debian packages that it is given, and leaves no download behind. With none, it only
# defines its steps.
set -eu

update_lists() { apt-get update -o Acquire::Languages=none; }
# Docker's images empty the usual folder after each install, even of what the next one needs.
downloads=/var/cache/apt/sandgate
install_packages() {
  mkdir -p $downloads/partial
  DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    -o Dir::Cache::archives=$downloads "$@"
}
forget_downloads() { apt-get clean; rm -rf $downloads /var/lib/apt/lists/*; }

if [ $# -gt 0 ]; then
  command -v apt-get >/dev/null || { echo "cannot install $*: this image has no apt-get" >&2; exit 1; }
  update_lists
  install_packages "$@"
  forget_downloads
fi
