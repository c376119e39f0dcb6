# The engine that runs beside a sandbox with `containers.enabled`.
ARG BASE
FROM ${BASE}
ARG NPM_MIRROR= PYTHON_MIRROR= APT_MIRROR=
COPY engine/install.sh /opt/sandgate/engine/
RUN sh /opt/sandgate/mirrors.sh && sh /opt/sandgate/engine/install.sh
COPY engine/ /opt/sandgate/engine/
