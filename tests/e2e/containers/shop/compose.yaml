services:
  app:
    build: .
    ports: ["8000:80"]
    volumes: ["./www:/www"]
    depends_on:
      db: {condition: service_healthy}
      cache: {condition: service_healthy}
    deploy: {resources: {limits: {memory: 200m, cpus: "1"}}}
  db:
    image: sandgate-test/small
    environment: {POSTGRES_PASSWORD: secret}
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck: {test: pg_isready -h 127.0.0.1, interval: 1s, retries: 600}
  cache:
    image: sandgate-test/small
    command: redis-server --protected-mode no
    healthcheck: {test: redis-cli ping, interval: 1s, retries: 600}
volumes:
  data:
