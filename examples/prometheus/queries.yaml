# Queries for Prometheus' PostgreSQL exporter, for a role with the monitor capability:
#
#   prometheus-postgres-exporter --extend.query-path=queries.yaml

outbox_health:
  query: SELECT name, ok::int AS ok FROM outbox.health
  metrics:
    - name: {usage: LABEL, description: The check}
    - ok: {usage: GAUGE, description: "1 if the check passes, and 0 if not"}

outbox_subscription:
  query: >
    SELECT name AS subscription, backlog, coalesce(extract(epoch FROM oldest_age), 0)::float8 AS oldest_age_seconds,
      retrying, dead AS dead_letters
    FROM outbox.subscriptions
  metrics:
    - subscription: {usage: LABEL, description: The subscription}
    - backlog: {usage: GAUGE, description: Events that are due}
    - oldest_age_seconds: {usage: GAUGE, description: Age of the oldest event that is due}
    - retrying: {usage: GAUGE, description: Events that failed and will be tried again}
    - dead_letters: {usage: GAUGE, description: Events that ran out of attempts}

outbox_prepared:
  query: >
    SELECT count(*) AS transactions, coalesce(extract(epoch FROM max(age)), 0)::float8 AS oldest_age_seconds
    FROM outbox.prepared
  metrics:
    - transactions: {usage: GAUGE, description: Prepared transactions in this database}
    - oldest_age_seconds: {usage: GAUGE, description: Age of the oldest of them}

outbox_saga:
  query: >
    SELECT name AS saga, state, count(*) AS unfinished
    FROM outbox.sagas WHERE state IN ('running', 'compensating', 'stuck') GROUP BY name, state
  metrics:
    - saga: {usage: LABEL, description: The saga's name}
    - state: {usage: LABEL, description: "running, compensating or stuck"}
    - unfinished: {usage: GAUGE, description: Sagas in that state}

outbox_claims:
  query: SELECT scope, count(*) AS open FROM outbox.open_claims GROUP BY scope
  metrics:
    - scope: {usage: LABEL, description: The scope}
    - open: {usage: GAUGE, description: Leased claims that are not completed}
