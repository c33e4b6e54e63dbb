# An answer races the expiry of its lease.  One of them wins, and the event is neither lost nor done twice.

setup
{
	SELECT FROM outbox.subscribe('s', ARRAY['s'], 'now');
	SELECT FROM outbox.publish('s', '1');
}
setup { CREATE TABLE expired AS SELECT delivery_id, id FROM outbox.lease('s', 1, '1 microsecond'); }
teardown
{
	SELECT outbox.unsubscribe('s');
	DROP TABLE expired;
}

session late
step late_begin { BEGIN; }
step ack        { SELECT outbox.ack(delivery_id) FROM expired; }
step nack       { SELECT cardinality(outbox.nack(delivery_id, ARRAY[id])) FROM expired; }
step ack_gone   { DO $$ BEGIN PERFORM outbox.ack(delivery_id) FROM expired; EXCEPTION WHEN undefined_object THEN RAISE 'unknown'; END $$; }
step extend     { SELECT outbox.extend(delivery_id, '1 hour') > now() AS extended FROM expired; }
step late_end   { COMMIT; }
step late_abort { ROLLBACK; }

session next
step begin       { BEGIN; }
step lease       { SELECT attempt FROM outbox.lease('s'); }
step ack_again   { SELECT outbox.ack(delivery_id) FROM expired; }
step seek        { SELECT FROM outbox.seek('s', 'infinity'); }
step unsubscribe { SELECT FROM outbox.unsubscribe('s'); }
step end         { COMMIT; }
step abort       { ROLLBACK; }

# The answer comes first.
permutation late_begin ack lease late_end lease
permutation late_begin ack lease late_abort lease
permutation late_begin extend lease late_end lease ack

# The next worker comes first.
permutation begin lease ack end
permutation begin lease nack end
permutation begin lease ack abort lease

# The same ack from two connections counts once.
permutation late_begin ack ack_again late_end

# An operator comes first.
permutation begin seek ack end lease
permutation begin unsubscribe ack_gone end
