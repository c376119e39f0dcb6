# The base that projects share, on a Debian image that has Node. Any other gets foreign.Dockerfile.
# Keep to what the classic builder understands: not every engine has BuildKit.
ARG BASE=node:22-bookworm-slim
FROM ${BASE}
USER root

ARG NPM_MIRROR= PYTHON_MIRROR= APT_MIRROR= CONDA_MIRROR=
ENV LANG=C.UTF-8 \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
    REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt \
    PIP_CERT=/etc/ssl/certs/ca-certificates.crt
COPY root/ /
RUN sh /opt/sandgate/debian.sh

# `build --update` changes it, so that all that is built on this image is built again.
ARG GENERATION=0
ENV SANDGATE_GENERATION=${GENERATION}
