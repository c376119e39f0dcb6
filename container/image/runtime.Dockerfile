# What agents need, for an image that lacks it. It comes from conda-forge and needs only glibc.
ARG BASE
FROM ${BASE}
ARG CONDA_MIRROR=
RUN /usr/bin/python3 /opt/sandgate/installer/runtime.py \
 && cp "$SSL_CERT_FILE" /opt/sandgate/runtime/ssl/cacert.pem \
 && sh /opt/sandgate/protect.sh /opt/sandgate
