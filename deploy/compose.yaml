# One node and its database. docs/deploy.md shows how to make the files in ./secrets.
name: idmint

services:
  idmint:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # The health check is the image's.
    environment:
      IDMINT_DATABASE_URL: mysql://idmint@mysql:3306/ids
      IDMINT_DATABASE_PASSWORD_FILE: /run/secrets/database-password
      IDMINT_ADMIN_TOKEN_FILE: /run/secrets/admin-token
      # No load balancer has to notice the stop.
      IDMINT_DRAIN_DELAY: 0s
      IDMINT_STOP_TIMEOUT: 10s
    secrets: [database-password, admin-token]
    # The ID routes are open. Set an api_token before publishing them more widely.
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      mysql:
        condition: service_healthy
    # drain_delay, stop_timeout, and time to free the leases.
    stop_grace_period: 25s
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  mysql:
    image: mysql:8.4
    environment:
      MYSQL_DATABASE: ids
      MYSQL_USER: idmint
      MYSQL_PASSWORD_FILE: /run/secrets/database-password
      MYSQL_ROOT_PASSWORD_FILE: /run/secrets/root-password
      MYSQL_ROOT_HOST: localhost
    secrets: [database-password, root-password]
    volumes: ["mysql:/var/lib/mysql"]
    healthcheck:
      # By TCP, since the server that sets up the data answers on the socket before the user exists.
      # A refused login counts as alive, so this needs no password.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --silent]
      interval: 5s
      timeout: 3s
      start_period: 3m
    stop_grace_period: 1m
    restart: unless-stopped

secrets:
  admin-token:
    file: secrets/admin-token
  database-password:
    file: secrets/database-password
  root-password:
    file: secrets/root-password

volumes:
  # The counters. Without this volume, IDs start again from the beginning.
  mysql:
