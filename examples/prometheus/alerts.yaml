# Alert rules on the metrics of queries.yaml.  Name this file under rule_files in prometheus.yml.

groups:
  - name: outbox
    rules:
      - alert: OutboxBacklogOld
        expr: outbox_subscription_oldest_age_seconds > 300
        for: 5m
        annotations:
          summary: Subscription {{ $labels.subscription }} is behind. Check its workers or its relay.

      - alert: OutboxDeadLetters
        expr: outbox_subscription_dead_letters > 0
        annotations:
          summary: Subscription {{ $labels.subscription }} has dead letters. See outbox.dead_letters.

      - alert: OutboxPreparedTransactionOld
        expr: outbox_prepared_oldest_age_seconds > 300
        annotations:
          summary: A prepared transaction holds its locks and stops vacuum. Follow the advice in outbox.prepared.

      - alert: OutboxSagaStuck
        expr: outbox_saga_unfinished{state="stuck"} > 0
        annotations:
          summary: A saga {{ $labels.saga }} needs an operator. See outbox.sagas.

      - alert: OutboxUnhealthy
        expr: outbox_health_ok == 0
        for: 10m
        annotations:
          summary: Check {{ $labels.name }} fails. Its row in outbox.health has the remedy.

      - alert: OutboxNotMonitored
        expr: absent(outbox_health_ok)
        for: 10m
        annotations:
          summary: No metrics are coming. Check the exporter, and that its role has the monitor capability.
