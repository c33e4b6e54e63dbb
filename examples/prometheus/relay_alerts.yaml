# Rules for what outbox-relay --listen serves, scraped as the job "outbox-relay".
# A relay that has lost its database shows in OutboxBacklogOld of alerts.yaml.
groups:
  - name: outbox-relay
    rules:
      - alert: OutboxRelayDown
        expr: up{job="outbox-relay"} == 0
        for: 2m
        annotations:
          summary: The relay at {{ $labels.instance }} does not answer.

      - alert: OutboxRelaySinkDown
        expr: outbox_relay_sink_up == 0
        for: 5m
        annotations:
          summary: Nothing gets through on route {{ $labels.route }}. See the relay's log, or last_error in outbox.subscriptions.

      - alert: OutboxRelayEventsRefused
        expr: increase(outbox_relay_events_total{outcome="refused"}[10m]) > 0
        for: 10m
        annotations:
          summary: Events on route {{ $labels.route }} keep failing, and will become dead letters. See outbox.failures.

      - alert: OutboxRelayLagging
        expr: histogram_quantile(0.5, rate(outbox_relay_lag_seconds_bucket[5m])) > 60
        for: 10m
        annotations:
          summary: Most events on route {{ $labels.route }} arrive over a minute late. Raise its concurrency or rate.
