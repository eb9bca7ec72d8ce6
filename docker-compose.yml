# poemflow on one machine; docs/deploying.md has the details.
#   echo "POEMFLOW_TOKEN=$(openssl rand -hex 16)" > .env
#   docker compose up --build --detach
name: poemflow

x-token: &token "${POEMFLOW_TOKEN:?choose a password for the dashboards, and put it in .env}"

x-image: &image
  build: {context: ., dockerfile: deploy/Dockerfile, target: worker}
  init: true
  cap_drop: [ALL]

x-settings: &settings
  POEMFLOW_KAFKA: kafka:19092
  POEMFLOW_REDIS: redis://redis:6379

x-serve: &serve
  <<: *image
  environment: *settings
  volumes: ["bundles:/bundles:ro"]
  cpus: 1  # also the number of threads that a worker gives its model
  restart: unless-stopped
  stop_grace_period: 30s  # serve drains for at most 20, and its store for 6
  depends_on: &needs
    fit: {condition: service_completed_successfully}
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from urllib.request import urlopen; urlopen("http://127.0.0.1:8080/readyz")
    interval: 10s
    timeout: 5s
    start_period: 2m

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:  # given one KAFKA_* variable, the image drops all of its own defaults
      CLUSTER_ID: poemflow-compose-kafkA
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"  # such a topic would have one partition, and 1 MiB
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "127.0.0.1:9092"]
      interval: 15s
      timeout: 15s
      start_period: 1m

  redis:
    image: redis:7.4.7-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s

  postgres:
    image: postgres:17.6-alpine
    environment:
      POSTGRES_USER: poemflow  # also names the database
      POSTGRES_PASSWORD: *token
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256m
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, poemflow]
      interval: 5s
      start_period: 1m

  fit:  # trains the demo's bundle unless the volume has it, and tries it on a few digits
    <<: *image
    build: {context: ., dockerfile: deploy/Dockerfile, target: fit}
    command: [demo, --bundle, /bundles/model, --count, "20"]
    volumes: ["bundles:/bundles"]

  explain:
    <<: *serve
    command: [serve, /bundles/model, --role, explain, --workers, "1"]

  abele:
    <<: *serve
    command: [serve, /bundles/model, --role, abele]

  monitor:
    <<: *serve
    command: [serve, /bundles/model, --role, monitor, --listen, "0.0.0.0:8080"]
    environment:
      <<: *settings
      POEMFLOW_TOKEN: *token
      # Only this service fills the store. It waits for the database by itself.
      POEMFLOW_STORE: postgresql://poemflow@postgres/poemflow
      PGPASSWORD: *token
    depends_on:
      <<: *needs
      postgres: {condition: service_started}
    ports: ["127.0.0.1:8080:8080"]

  producer:  # a minute of digits, with a drift in the middle
    <<: *image
    entrypoint: [python, /examples/camera.py]
    volumes: ["./examples:/examples:ro"]
    environment: *settings
    depends_on:
      explain: {condition: service_healthy}
      abele: {condition: service_healthy}
      monitor: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    secrets:
      - {source: poemflow_token, mode: 0444}  # Prometheus does not run as root
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 1m

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: *token
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/poemflow.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/var/lib/grafana/dashboards:ro
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 1m

secrets:
  poemflow_token: {environment: POEMFLOW_TOKEN}

volumes:
  bundles:
  kafka:
  redis:
  postgres:
  prometheus:
  grafana:
