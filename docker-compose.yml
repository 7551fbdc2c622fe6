# Temporal on PostgreSQL, its web UI, OpenBao, the worker, Prometheus and Grafana.
# docs/guides/compose.md has the first start.
name: firstboot

x-checked: &checked
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 30s

x-database-password: &database-password ${POSTGRES_PASSWORD:?set it in .env, as docs/guides/compose.md shows}
x-worker-secret-id: &worker-secret-id ${WORKER_SECRET_ID:?set it in .env, as docs/guides/compose.md shows}

services:
  postgres:
    image: postgres:16.11
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_DB: temporal
      POSTGRES_PASSWORD: *database-password
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/compose/postgres-init.sql:/docker-entrypoint-initdb.d/init.sql:ro
    healthcheck:
      <<: *checked
      # Over TCP, since the server that runs the init script listens on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]

  temporal-schema:
    image: temporalio/admin-tools:1.31.0
    restart: on-failure:5
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      SQL_PASSWORD: *database-password
    volumes:
      - ./deploy/compose/temporal-schema.sh:/temporal-schema.sh:ro
    entrypoint: [/bin/sh, /temporal-schema.sh]

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    environment:
      DB: postgres12
      DB_PORT: '5432'
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *database-password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic-config.yaml
    volumes:
      - ./deploy/compose/temporal-dynamic-config.yaml:/etc/temporal/dynamic-config.yaml:ro
    ports: ['127.0.0.1:7233:7233']
    healthcheck:
      <<: *checked
      test: [CMD, nc, -z, 127.0.0.1, '7233']

  temporal-namespace:
    image: temporalio/admin-tools:1.31.0
    restart: on-failure:10
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint:
      - /bin/sh
      - -c
      - >-
        for attempt in $$(seq 30); do
        temporal operator namespace describe --namespace default && exit;
        temporal operator namespace create --namespace default --retention 30d;
        sleep 2; done; exit 1

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ['127.0.0.1:8233:8080']
    healthcheck:
      <<: *checked
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:8080/']

  openbao:
    image: openbao/openbao:2.5.4
    restart: unless-stopped
    # The image's own default is a dev server, which forgets everything.
    command: [server]
    environment:
      BAO_ADDR: http://127.0.0.1:8200
      WORKER_SECRET_ID: *worker-secret-id
    volumes:
      - openbao:/openbao/file
      - ./deploy/compose/openbao.hcl:/openbao/config/openbao.hcl:ro
      - ./deploy:/deploy:ro
    ports: ['127.0.0.1:8200:8200']
    healthcheck:
      <<: *checked
      # Unhealthy while it is sealed.
      test: [CMD, bao, status]

  worker:
    image: talos-firstboot:0.3.0
    build: .
    pull_policy: build
    restart: unless-stopped
    init: true
    depends_on:
      temporal-namespace: { condition: service_completed_successfully }
      # A person unseals it, and the worker says so while it waits.
      openbao: { condition: service_started }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      BAO_ADDR: http://openbao:8200
      # The compose network never leaves this host.
      FIRSTBOOT_ALLOW_HTTP_STORE: 'true'
      BAO_ROLE_ID: firstboot-worker
      BAO_SECRET_ID: *worker-secret-id
      FIRSTBOOT_METRICS_ADDRESS: 0.0.0.0:9464
    volumes:
      # The default folder of backups. The rest of the container cannot be written.
      - backups:/var/lib/firstboot/backups
    ports: ['127.0.0.1:9464:9464']
    read_only: true
    tmpfs: [/tmp]
    # Secrets reach talosctl as nameless files in /dev/shm.
    shm_size: 256m
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    stop_grace_period: 1m
    healthcheck:
      <<: *checked
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9464/healthz').then(({ ok }) => process.exit(ok ? 0 : 1))"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - prometheus:/prometheus
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ['127.0.0.1:9090:9090']
    healthcheck:
      <<: *checked
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:9090/-/ready']

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      # It shows what Prometheus shows without a login, so it has no account and no default password.
      GF_AUTH_ANONYMOUS_ENABLED: 'true'
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: 'true'
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: 'true'
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/firstboot.json
    volumes:
      - ./deploy/compose/grafana-datasources.yml:/etc/grafana/provisioning/datasources/firstboot.yml:ro
      - ./deploy/compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/firstboot.yml:ro
      - ./deploy/grafana-dashboard.json:/etc/grafana/dashboards/firstboot.json:ro
    ports: ['127.0.0.1:3000:3000']
    healthcheck:
      <<: *checked
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:3000/api/health']

volumes:
  postgres:
  # External, so that `docker compose down --volumes` leaves the keys, the ledger and the backups.
  openbao:
    external: true
    name: ${COMPOSE_PROJECT_NAME}_openbao
  backups:
    external: true
    name: ${COMPOSE_PROJECT_NAME}_backups
  prometheus:
