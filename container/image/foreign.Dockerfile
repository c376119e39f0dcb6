# The base on any image with glibc and a shell. It gets Sandgate's runtime, last on its PATH.
ARG RUNTIME
ARG BASE
FROM ${RUNTIME} AS runtime
FROM ${BASE}
USER root

COPY --from=runtime /own /own
COPY --from=runtime /opt/sandgate /opt/sandgate
COPY --from=runtime /usr/local/share/ca-certificates /usr/local/share/ca-certificates
ARG NPM_MIRROR=
ARG PYTHON_MIRROR=
ARG APT_MIRROR=
ENV PATH=${PATH}:/opt/sandgate/runtime/bin \
    LANG=C.UTF-8 \
    NPM_CONFIG_GLOBALCONFIG=/usr/local/etc/npmrc \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
    REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt \
    CURL_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt \
    GIT_SSL_CAINFO=/etc/ssl/certs/ca-certificates.crt \
    PIP_CERT=/etc/ssl/certs/ca-certificates.crt
RUN ["/bin/sh", "/opt/sandgate/foreign.sh"]

ARG GENERATION=0
ENV SANDGATE_GENERATION=${GENERATION}
