"""Subscribes before the first order can be placed."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]
    operations = [
        migrations.RunSQL("SELECT outbox.subscribe('receipts', '{order.placed}')",
                          reverse_sql="SELECT outbox.unsubscribe('receipts')"),
    ]
