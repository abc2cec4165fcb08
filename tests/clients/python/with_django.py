"""Inserts rows through Django, and prints the IDs that it reads back."""

import asyncio
import sys
import tempfile
from pathlib import Path

import django
import idmint
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.forms import modelform_factory
from django.test.utils import CaptureQueriesContext, override_settings

with tempfile.TemporaryDirectory() as folder:
    sys.path.append(folder)
    Path(folder, "shop_migrations").mkdir()
    Path(folder, "shop_migrations/__init__.py").touch()
    settings.configure(
        IDMINT={"urls": [sys.argv[1]], "timeout": 60, "node_timeout": 30},
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder}/db"}},
        INSTALLED_APPS=["shop"],
        MIGRATION_MODULES={"shop": "shop_migrations"},
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    )
    django.setup()
    from shop.models import Event, Gift, Order, Receipt, Unknown

    call_command("makemigrations", "shop", verbosity=0, skip_checks=False)
    call_command("migrate", verbosity=0)
    # The fields come back from the migration as they went in.
    call_command("makemigrations", "--check", verbosity=0)

    # None of these takes an ID.
    Order().full_clean(exclude=["item"])
    assert list(modelform_factory(Order, fields="__all__")().fields) == ["item"]

    with CaptureQueriesContext(connection) as queries:
        order = Order()
        order.save()
    assert [query["sql"].split()[0] for query in queries] == ["INSERT"]
    order.save()
    Order.objects.bulk_create([Order(), Order(id=7)])
    Order.objects.get(id=7).delete()
    Gift.objects.create()
    Receipt.objects.create(order=order).save()
    asyncio.run(Event.objects.acreate())

    for model, field in (Order, "id"), (Receipt, "number"), (Event, "id"):
        print(*model.objects.order_by(field).values_list(field, flat=True), sep="\n")
    try:
        Unknown.objects.create()
    except idmint.RefusedError as error:
        print(error.code)

    with override_settings(IDMINT={"urls": [sys.argv[1]], "timeout": "5"}):
        assert "timeout must be a number" in Order.check()[0].msg
    assert Order.check() == []
