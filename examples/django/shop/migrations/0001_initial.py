"""Creates the shop's tables."""

from django.db import migrations, models


def id_field() -> models.Field:
    return models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


class Migration(migrations.Migration):
    initial = True
    operations = [
        migrations.CreateModel("Order", [
            ("id", id_field()),
            ("customer", models.TextField()),
            ("item", models.TextField()),
        ]),
        migrations.CreateModel("Receipt", [
            ("id", id_field()),
            ("order", models.ForeignKey("shop.Order", on_delete=models.CASCADE)),
            ("text", models.TextField()),
        ]),
    ]
