# IDFREE_API_KEY=... docker compose up --build      See docs/operations.md.
name: idfree

x-idfree: &idfree
  build:
    context: .
    dockerfile: docker/Dockerfile
    target: cpu
  init: true
  environment: &store
    IDFREE_MODELS: /models
    IDFREE_STORE: redis://redis:6379/0
  volumes:
    - models:/models
    - cache:/cache
    - backups:/backups
    - ${DATA:-./data}:/data:ro

services:
  redis:
    image: redis:7.4.2-alpine
    user: redis
    # A write is on the disk before it is acknowledged, and nothing is ever evicted.
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction, --save, ""]
    volumes:
      - redis:/data
    networks: [store]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      start_period: 5m

  # Runs once: trains on the files in ./data, or on the demo shop if there are none.
  trainer:
    <<: *idfree
    command: [python, /opt/idfree/first_model.py, /data]
    networks: [default, store]
    depends_on:
      redis: { condition: service_healthy }

  service:
    <<: *idfree
    command: [idfree, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *store
      IDFREE_API_KEY: ${IDFREE_API_KEY:?choose a key, as in IDFREE_API_KEY=$$(openssl rand -hex 24)}
      IDFREE_READ_KEY: ${IDFREE_READ_KEY:-}
      IDFREE_PUBLIC_ATTRIBUTES: ${IDFREE_PUBLIC_ATTRIBUTES:-}
      IDFREE_CORS_ORIGINS: ${IDFREE_CORS_ORIGINS:-}
      IDFREE_WORKERS: ${IDFREE_WORKERS:-1}
    volumes:
      - models:/models
      - cache:/cache
    networks: [default, store]
    deploy:
      replicas: ${REPLICAS:-2}
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      trainer: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=3)"]
      interval: 5s
      start_period: 5m

  retrainer:
    <<: *idfree
    command: [idfree, retrain, --every, "${RETRAIN_EVERY:-6h}", --keep, "${KEEP_VERSIONS:-4}"]
    networks: [default, store]
    restart: unless-stopped
    depends_on:
      trainer: { condition: service_completed_successfully }

  nginx:
    image: nginxinc/nginx-unprivileged:1.28.0-alpine
    ports:
      - ${LISTEN:-127.0.0.1:8000}:8080
    volumes:
      - ./docker/nginx.conf:/etc/nginx/nginx.conf:ro
    restart: unless-stopped
    depends_on:
      service: { condition: service_healthy }
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/healthz"]
      interval: 10s

networks:
  # Redis has no password, so only idfree's own containers can reach it.
  store:
    internal: true

volumes:
  redis:
  models:
  cache:
  backups:
