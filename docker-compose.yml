# The server and Postgres. There is no default password: put both of these in .env, with
# mode 600, for example from `openssl rand -hex 24`.
#   POSTGRES_PASSWORD=...
#   RANKWATCH_ADMIN_TOKEN=...
# Compute nodes must reach the server, so a site also sets RANKWATCH_BIND to an address of this host.
# The server then speaks HTTPS, and `docker compose logs server` has the settings for its clients.
services:
  server:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    # Only Compose knows whether the port is published beyond the loopback.
    entrypoint:
      - sh
      - -c
      - case $$BIND in 127.*) scheme=http ;; *) scheme=https ;; esac;
        RANKWATCH_PUBLIC_URL=$${RANKWATCH_PUBLIC_URL:-$$scheme://$$BIND:8080} exec rankwatch "$$@"
      - rankwatch
    command: [serve, --listen, "0.0.0.0:8080"]
    environment:
      BIND: ${RANKWATCH_BIND:-127.0.0.1}
      RANKWATCH_DATABASE_URL: postgres://rankwatch@postgres/rankwatch?sslmode=disable
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
      RANKWATCH_ADMIN_TOKEN: ${RANKWATCH_ADMIN_TOKEN:?set RANKWATCH_ADMIN_TOKEN in .env}
      RANKWATCH_PUBLIC_URL: ${RANKWATCH_PUBLIC_URL:-}
    ports:
      - ${RANKWATCH_BIND:-127.0.0.1}:8080:8080
    user: "65532:65532"
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD-SHELL, "for scheme in https http; do wget -q --no-check-certificate -O /dev/null $$scheme://127.0.0.1:8080/healthz && exit; done"]
      interval: 10s
      start_period: 60s
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped

  postgres:
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: rankwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    shm_size: 256m
    healthcheck:
      # Over TCP, because the image's first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, rankwatch]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

volumes:
  postgres:
