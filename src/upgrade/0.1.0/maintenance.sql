ALTER TABLE outbox.maintenance_heartbeat ADD in_use boolean;
