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
COPY mirrors.sh /opt/sandgate/
RUN sh /opt/sandgate/mirrors.sh

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      bash build-essential ca-certificates curl git git-lfs jq less netcat-openbsd ncurses-term \
      openssh-client postgresql-client procps python-is-python3 python3 python3-dev python3-pip \
      python3-venv ripgrep tmux unzip \
 && update-ca-certificates \
 && rm -rf /var/lib/apt/lists/* \
 && pip install --no-cache-dir --break-system-packages uv

# `build --update` changes GENERATION, so that the cache cannot stand in for a real install.
ARG GENERATION=0
ARG AGENT_PACKAGES
RUN npm install --global --no-fund --no-audit ${AGENT_PACKAGES} && npm cache clean --force
