# Gives a Debian image with Node what Sandgate and most projects need.
set -eu
. /opt/sandgate/apt.sh

# A slim base has no CA bundle yet, and an apt mirror may need one to supply it.
mkdir -p /etc/ssl/certs
[ -s "$SSL_CERT_FILE" ] || node --no-warnings -p 'tls.rootCertificates.join("\n")' >"$SSL_CERT_FILE"
own_certificates=$(find /usr/local/share/ca-certificates -name '*.crt')
[ -z "$own_certificates" ] || sed -s '$G' $own_certificates >>"$SSL_CERT_FILE"
sh /opt/sandgate/mirrors.sh

# Nothing reads manuals here, and an image that is half built is thrown away, so needs no fsync.
cat >/etc/dpkg/dpkg.cfg.d/sandgate <<EOF
force-unsafe-io
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-exclude=/usr/share/info/*
path-exclude=/usr/share/man/*.gz
path-exclude=/usr/share/locale/*/LC_MESSAGES/*
path-exclude=/usr/bin/*lto-dump*
path-exclude=/usr/lib/python3*/config-*/libpython*.a
EOF

# Agents and installers run these by their names in this folder, whatever a project puts first on PATH.
add_to_runtime() {
  mkdir -p /opt/sandgate/runtime/bin
  for program; do
    path=$(command -v "$program") || continue
    [ "$path" = "/opt/sandgate/runtime/bin/${program##*/}" ] || ln -sf "$path" /opt/sandgate/runtime/bin/
  done
}

from_other_registries() {
  pip install --no-cache-dir --break-system-packages --root-user-action ignore uv
  add_to_runtime uv
  timeout 300 /usr/bin/python3 /opt/sandgate/installer/postgres_client.py ||
    echo "conda-forge cannot be reached, so the Postgres client stays Debian's"
}

first="ca-certificates libc6-dev libeatmydata1 python3-pip"
rest="bash build-essential curl fakeroot fd-find file git git-lfs iproute2 iputils-ping jq less lsof
  nano netcat-openbsd ncurses-term openssh-client patchelf postgresql-client procps python-is-python3
  python3-dev python3-venv ripgrep sqlite3 tmux tzdata unzip wget xz-utils"

# dpkg uses one core, so Python comes first and works beside it. libc6-dev may upgrade the C
# library, which must not happen under that. The rest is downloaded meanwhile.
update_lists
install_packages --download-only $first
install_packages --download-only -o Debug::NoLocking=true $rest >/dev/null &
install_packages $first
wait $! || : # The next step tries again, and says what is wrong.
[ -z "$own_certificates" ] || update-ca-certificates
export LD_PRELOAD=libeatmydata.so # Even with force-unsafe-io, dpkg flushes its own records.
from_other_registries &
install_packages $rest
forget_downloads
wait $!

ln -sf /usr/bin/fdfind /usr/local/bin/fd
# Linux starts no program that is marked with a capability which the sandbox lacks.
cp /usr/bin/ping /usr/bin/ping.plain && mv /usr/bin/ping.plain /usr/bin/ping

/usr/bin/python3 /opt/sandgate/installer/own_programs.py
gcc -static -Os -s -o /opt/sandgate/confine /opt/sandgate/confine.c
add_to_runtime /usr/bin/python3 node npm yarn
sh /opt/sandgate/protect.sh /own
