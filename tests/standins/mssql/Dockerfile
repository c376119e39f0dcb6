FROM node:22-bookworm-slim
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends libcap2-bin socat \
 && setcap cap_net_bind_service+ep "$(realpath /usr/bin/socat)" && useradd --uid 10001 mssql
USER mssql
COPY entrypoint.sh /
ENTRYPOINT ["sh", "/entrypoint.sh"]
