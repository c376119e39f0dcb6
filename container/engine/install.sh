# Adds Debian 13's Docker to the base, since that of Debian 12 has no current Compose or builder.
set -eu
. /opt/sandgate/apt.sh

find /etc/apt/sources.list* -type f -exec sed -i s/bookworm/trixie/g {} +
export LD_PRELOAD=libeatmydata.so
update_lists
install_packages acl docker.io docker-buildx docker-cli docker-compose iproute2 iptables \
  mount util-linux
forget_downloads

mkdir -p -m 1777 /var/lib/engine # A new volume takes the mode of the folder that it is mounted on.
mkdir -p /sandgate
# This link gives a mount point a longer path, which makes Podman mount it later.
ln -s / /sandgate/root
