"""The shop's own tables."""

from django.db import models


class Order(models.Model):
    customer = models.TextField()
    item = models.TextField()


class Receipt(models.Model):
    order = models.ForeignKey(Order, on_delete=models.CASCADE)
    text = models.TextField()
