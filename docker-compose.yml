# make secrets && docker compose up --build --wait
name: pellucid

x-environment: &environment
  PELLUCID_LISTEN: 0.0.0.0
  PELLUCID_METRICS_PORT: "9051"
  PELLUCID_REDIS_URL: redis://:${REDIS_PASSWORD:?run make secrets}@redis:6379/0
  PELLUCID_BLOB_URL: file:///data/blobs
  PELLUCID_TOKEN: ${PELLUCID_TOKEN:?run make secrets}
  PELLUCID_ADMIN_TOKEN: ${PELLUCID_ADMIN_TOKEN:?run make secrets}
  PELLUCID_VISION_ADDRESS: vision:50051
  PELLUCID_EXPLAIN_ADDRESS: explain:50052
  PELLUCID_QUERY_ADDRESS: query:50053

x-check: &check
  interval: 10s
  timeout: 10s
  start_period: 2m

x-base: &base
  build: {context: ., dockerfile: deploy/Dockerfile, target: base}
  environment: *environment
  volumes: [blobs:/data]
  depends_on: {redis: {condition: service_healthy}}
  restart: unless-stopped
  init: true
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-pomegranate: &pomegranate
  <<: *base
  build: {context: ., dockerfile: deploy/Dockerfile, target: pomegranate}

services:
  redis:
    image: redis:7.2-alpine
    user: redis
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?run make secrets}
      - --dir
      - /data
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make secrets}
    volumes: [redis:/data]
    restart: unless-stopped
    healthcheck:
      <<: *check
      interval: 2s
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  vision:
    <<: *base
    command: [python, -m, pellucid_services, vision]
    ports: ["127.0.0.1:50051:50051"]
    healthcheck:
      <<: *check
      test: [CMD, python, -m, pellucid_services.probe, vision]

  explain:
    <<: *base
    command: [python, -m, pellucid_services, explain]
    ports: ["127.0.0.1:50052:50052"]
    healthcheck:
      <<: *check
      test: [CMD, python, -m, pellucid_services.probe, explain]

  query:
    <<: *pomegranate
    command: [python, -m, pellucid_services, query]
    ports: ["127.0.0.1:50053:50053"]
    healthcheck:
      <<: *check
      test: [CMD, python, -m, pellucid_services.probe, query]

  console:
    <<: *base
    command: [python, -m, pellucid_services, console]
    ports: ["127.0.0.1:50054:50054"]
    volumes: []
    healthcheck:
      <<: *check
      test: [CMD, python, -m, pellucid_services.probe, console]

  # Scale any of these: docker compose up --scale worker=4
  worker:
    <<: *base
    command: [python, -m, pellucid_workers, quick]
    healthcheck:
      <<: *check
      test: [CMD, python, -m, pellucid_services.probe, worker, quick]

  worker-long:
    <<: *base
    command: [nice, python, -m, pellucid_workers, long]
    cpu_shares: 128
    healthcheck:
      <<: *check
      test: [CMD, python, -m, pellucid_services.probe, worker, long]

  worker-fit:
    <<: *pomegranate
    command: [nice, python, -m, pellucid_workers, fit]
    cpu_shares: 128
    healthcheck:
      <<: *check
      test: [CMD, python, -m, pellucid_services.probe, worker, fit]

volumes:
  redis:
  blobs:
