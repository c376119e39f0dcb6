# The layer per project and user. Sandgate puts `image.dockerfile` in place of the marker.
ARG BASE
FROM ${BASE}

ARG APT_PACKAGES=
RUN [ -z "$APT_PACKAGES" ] || { apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $APT_PACKAGES \
 && rm -rf /var/lib/apt/lists/*; }
ARG NPM_PACKAGES=
RUN [ -z "$NPM_PACKAGES" ] || { npm install --global --no-fund --no-audit $NPM_PACKAGES \
 && npm cache clean --force; }

# PROJECT INSTRUCTIONS

USER root
COPY root/ /
ARG USER_ID
ARG GROUP_ID
ARG NPM_MIRROR=
ARG PYTHON_MIRROR=
ARG APT_MIRROR=
RUN sh /opt/sandgate/mirrors.sh && sh /opt/sandgate/finish.sh
# Run by itself it idles, which lets `sandgate verify` use it as a service.
ENTRYPOINT []
CMD ["sleep", "infinity"]
