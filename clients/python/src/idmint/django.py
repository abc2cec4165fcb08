"""Model fields for Django, which get their values when a row is first saved.

    IDMINT = {"urls": ["http://ids-1:8080", "http://ids-2:8080"]}    # in settings.py
    id = IdmintField("order", primary_key=True)                      # in a model

The setting holds the arguments of `idmint.Client`.
"""

from functools import cache
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.db import models
from django.dispatch import receiver

from ._client import Client

__all__ = ["IdmintField", "IdmintTextField", "client"]

# Django's fields are generic only to a type checker.
if TYPE_CHECKING:
    _Field = models.Field[Any, Any]
    _BigIntegerField = models.BigIntegerField[int | None, int]
    _CharField = models.CharField[str | None, str]
else:
    _Field, _BigIntegerField, _CharField = models.Field, models.BigIntegerField, models.CharField


@cache
def client() -> Client:
    """The client that the setting `IDMINT` describes."""
    try:
        return Client(**{name.lower(): value for name, value in settings.IDMINT.items()})
    except (AttributeError, TypeError, ValueError) as error:
        example = '{"urls": ["http://ids-1:8080"]}'
        raise ImproperlyConfigured(f"IDMINT must be a dict such as {example}: {error}") from None


@receiver(setting_changed)
def _follow_overridden_settings(setting: str, **_: Any) -> None:
    if setting == "IDMINT":
        client.cache_clear()


def _no_value() -> None:
    return None


class _FilledOnSave(_Field):
    """Takes no ID for an instance that is never saved, such as those of forms and checks."""

    empty_strings_allowed = False

    def __init__(self, tag: str, **options: Any) -> None:
        self.tag = tag
        options.setdefault("editable", False)
        options["blank"] = True
        if options.get("primary_key"):
            # With a default, Django inserts a new row without first trying to update it.
            options["default"] = _no_value
        super().__init__(**options)

    def check(self, **options: Any) -> list[checks.CheckMessage]:
        faults = super().check(**options)
        try:
            client()
        except ImproperlyConfigured as error:
            faults.append(checks.Error(str(error), obj=self, id="idmint.E001"))
        return faults

    def deconstruct(self) -> Any:
        name, path, _, options = super().deconstruct()
        del options["blank"]
        options["editable"] = self.editable
        if self.primary_key:
            del options["default"]
        return name, path, [self.tag], options

    def get_pk_value_on_save(self, instance: models.Model) -> int | str:
        return self._take()

    def pre_save(self, model_instance: models.Model, add: bool) -> Any:
        if add and getattr(model_instance, self.attname) in (None, ""):
            setattr(model_instance, self.attname, self._take())
        return super().pre_save(model_instance, add)

    def _take(self) -> int | str:
        raise NotImplementedError


class IdmintField(_FilledOnSave, _BigIntegerField):
    """A `BigIntegerField` with IDs of a segment tag or, with `snowflake`, of a snowflake tag."""

    def __init__(self, tag: str, *, snowflake: bool = False, **options: Any) -> None:
        self.snowflake = snowflake
        super().__init__(tag, **options)

    def deconstruct(self) -> Any:
        """Describes the field for migrations."""
        name, path, arguments, options = super().deconstruct()
        if self.snowflake:
            options["snowflake"] = True
        return name, path, arguments, options

    def _take(self) -> int:
        return client().snowflake(self.tag) if self.snowflake else client().next(self.tag)


class IdmintTextField(_FilledOnSave, _CharField):
    """A `CharField` with a tag's business numbers. Give it a `max_length`."""

    def _take(self) -> str:
        return client().next_text(self.tag)
