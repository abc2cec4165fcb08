"""The models of with_django.py."""

from django.db import models
from idmint.django import IdmintField, IdmintTextField


class Order(models.Model):
    id = IdmintField("order", primary_key=True)
    item = models.TextField(default="")


class Gift(Order):
    pass


class Receipt(models.Model):
    number = IdmintTextField("receipt", max_length=20, unique=True)
    order = models.ForeignKey(Order, models.CASCADE)


class Event(models.Model):
    id = IdmintField("event", snowflake=True, primary_key=True)


class Unknown(models.Model):
    id = IdmintField("nothing", primary_key=True)
