FROM node:22-bookworm-slim
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends mariadb-server gosu \
 && rm -rf /var/lib/mysql /usr/bin/mysql
VOLUME /var/lib/mysql
COPY entrypoint.sh /
ENTRYPOINT ["sh", "/entrypoint.sh"]
CMD ["mariadbd"]
