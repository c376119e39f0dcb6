FROM node:22-bookworm-slim AS whole
RUN mkdir -p /etc/postgresql-common && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
 && apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      -o Dpkg::Options::=--force-confold postgresql redis-server gosu busybox
COPY gather.sh /
RUN sh /gather.sh

FROM scratch
COPY --from=whole /small /
COPY entrypoint.sh /
ENV PATH=/usr/lib/postgresql/15/bin:/usr/bin:/usr/sbin:/bin PGDATA=/var/lib/postgresql/data
ENTRYPOINT ["sh", "/entrypoint.sh"]
CMD ["postgres"]
