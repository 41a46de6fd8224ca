# A trial on one machine: Kafka, a worker on the quickstart's policies, two sample orders, and Prometheus.
name: tidegate

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      # Without these three, one broker can hold neither offsets nor transactions.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_NUM_PARTITIONS: 6
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  # Its first record creates the topic.
  sample-orders:
    image: apache/kafka:4.4.0
    depends_on:
      kafka: {condition: service_healthy}
    volumes: ["../examples/quickstart/orders.jsonl:/orders.jsonl:ro"]
    command:
      - sh
      - -c
      - /opt/kafka/bin/kafka-console-producer.sh --bootstrap-server kafka:19092 --topic raw.orders </orders.jsonl

  tidegate:
    build: ..
    image: tidegate
    pull_policy: build
    depends_on:
      kafka: {condition: service_healthy}
    command: [run, --file, /policies, --bootstrap-servers, "kafka:19092", --http, "0.0.0.0:9464"]
    volumes: ["../examples/quickstart:/policies:ro"]
    read_only: true
    # A worker claims its id with a lock file.
    tmpfs: [/tmp]
    cap_drop: [ALL]
    restart: unless-stopped
    # A stopping worker waits up to 20 s for its last commit.
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 10s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
