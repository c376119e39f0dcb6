FROM sandgate-test/small
RUN echo '*.sh:/bin/sh' >/etc/httpd.conf
ENV PGHOST=db PGUSER=postgres PGPASSWORD=secret
CMD ["httpd", "-f", "-h", "/www"]
