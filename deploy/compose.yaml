# A demonstration on one machine: `make up`, then http://127.0.0.1:3000.
name: stream-logreg

x-stream-logreg: &stream-logreg
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    STREAM_LOGREG_BROKERS: kafka:19092
    STREAM_LOGREG_TOPIC: events
  read_only: true
  tmpfs: [/tmp]
  volumes: [&cache "cache:/var/cache/stream-logreg"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_RETENTION_HOURS: 24
    healthcheck:
      test: /opt/kafka/bin/kafka-cluster.sh cluster-id --bootstrap-server kafka:19092
      interval: 10s
      timeout: 20s
      retries: 12

  # Feeds nothing, and so only makes the topic, without which the service would not start.
  topic:
    <<: *stream-logreg
    command: [feed, /dev/null, --partitions, "3"]
    restart: "no"
    depends_on:
      kafka: {condition: service_healthy}

  # A learner and its standby. Kill either, and watch the service health dashboard.
  learner:
    <<: *stream-logreg
    deploy: {replicas: 2}
    depends_on:
      topic: {condition: service_completed_successfully}

  feed:
    <<: *stream-logreg
    entrypoint: [sh, -c]
    command: ["while python /demo/sample.py; do :; done | stream-logreg feed - --rate 200"]
    init: true
    volumes: [*cache, "./sample.py:/demo/sample.py:ro"]
    depends_on:
      topic: {condition: service_completed_successfully}

  prometheus:
    image: prom/prometheus:v3.13.5
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped
    volumes: ["./prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:13.2.4
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped
    environment:
      # Anyone on this machine may look. There is no account, and so no password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/model-quality.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  cache:
