# The layer per project and user. Sandgate puts `image.dockerfile` in place of the marker.
ARG BASE
FROM ${BASE}

ARG APT_PACKAGES=
RUN [ -z "$APT_PACKAGES" ] || sh /opt/sandgate/apt.sh $APT_PACKAGES
ARG NPM_PACKAGES=
# With --force, a package replaces a command that the image has, as Node's has yarn.
RUN [ -z "$NPM_PACKAGES" ] || { npm install --global --force --no-fund --no-audit $NPM_PACKAGES \
 && npm cache clean --force; }

# PROJECT INSTRUCTIONS

USER root
# Each is PROGRAM=PACKAGE, for a tool. One that cannot be had is reported at the start.
ARG TOOL_NEEDS=
RUN for need in $TOOL_NEEDS; do \
      command -v "${need%=*}" || sh /opt/sandgate/apt.sh "${need#*=}" || true; \
    done
COPY root/ /
ARG USER_ID GROUP_ID NPM_MIRROR= PYTHON_MIRROR= APT_MIRROR=
RUN sh /opt/sandgate/mirrors.sh && sh /opt/sandgate/finish.sh
# Run by itself it idles, which lets `sandgate verify` use it as a service.
ENTRYPOINT []
CMD ["sleep", "infinity"]
