# The image that every project shares. Sandgate adds a small layer per project and user on top.
# Keep to what the classic builder understands: not every engine has BuildKit.
ARG BASE=node:22-bookworm-slim
FROM ${BASE}
USER root

ARG NPM_MIRROR=
ARG PYTHON_MIRROR=
ARG APT_MIRROR=
ENV LANG=C.UTF-8 \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
    REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt \
    PIP_CERT=/etc/ssl/certs/ca-certificates.crt
COPY certs/ /usr/local/share/ca-certificates/sandgate/
# A slim base has no CA bundle yet, and an apt mirror may need one to supply it.
RUN mkdir -p /etc/ssl/certs \
 && find /usr/local/share/ca-certificates/sandgate -name '*.crt' -exec cat {} + >>"$SSL_CERT_FILE"
COPY mirrors.sh /opt/sandgate/
RUN sh /opt/sandgate/mirrors.sh

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      bash build-essential ca-certificates curl git git-lfs jq less nano netcat-openbsd ncurses-term \
      openssh-client postgresql-client procps python-is-python3 python3 python3-dev python3-pip \
      python3-venv ripgrep tmux tzdata unzip \
 && update-ca-certificates \
 && rm -rf /var/lib/apt/lists/* \
 && pip install --no-cache-dir --break-system-packages uv

COPY postgres_client.py /opt/sandgate/
RUN timeout 300 uv run --quiet --no-cache --no-project --python /usr/bin/python3 \
      --with 'py-rattler>=0.30,<0.31' /opt/sandgate/postgres_client.py \
 || echo "conda-forge cannot be reached, so the Postgres client stays Debian's"

# `build --update` changes GENERATION, so that the cache cannot stand in for a real install.
ARG GENERATION=0
ARG AGENT_PACKAGES
RUN npm install --global --no-fund --no-audit ${AGENT_PACKAGES} && npm cache clean --force
