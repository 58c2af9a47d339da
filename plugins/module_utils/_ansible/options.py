"""Declare a module's options once. Its argument spec, its documentation and its action plugin all read them."""

from __future__ import annotations

from typing import Any

from .._settings.fields import Setting, settings_of


def option(kind: str, description: str, **spec: Any) -> dict[str, Any]:
    """An option that only a task can give. `kind` and `spec` are as in Ansible's argument spec."""
    return {"type": kind, "description": description, **spec}


REPORT_LACKS = option("bool", "Return C(lacks), and do not fail, where another role has to run first.", default=False)
SEALED = option("str", "The options that may hold secrets, packed by the action plugin. Leave it out.", no_log=True)


class Options:
    """Each setting of the `sections` is an option that defaults to its variable. `own` are made with `option()`."""

    def __init__(self, *sections: type, **own: dict[str, Any]) -> None:
        self.sections = sections
        has_secrets = sections or any(spec.get("no_log") for spec in own.values())
        self.own = {**own, "sealed": SEALED} if has_secrets else own

    @property
    def settings(self) -> list[Setting]:
        return [each for section in self.sections for each in settings_of(section)]

    def private_names(self) -> dict[str, str]:
        """The options that travel sealed, by each name that a task can give them. Ansible must see a required one."""
        secret = {name: spec for name, spec in self.own.items() if spec.get("no_log") and not spec.get("required")}
        aliases = {alias: name for name, spec in secret.items() for alias in spec.get("aliases", ())}
        return {name: name for name in (*(each.name for each in self.settings), *secret)} | aliases

    def argument_spec(self) -> dict[str, dict[str, Any]]:
        # Raw, since Ansible's own checks stop at the first fault, name no instance, and print the value.
        spec = {each.name: {"type": "raw", "no_log": "secret" in each.name} for each in self.settings}
        for name, own in self.own.items():
            spec[name] = {key: value for key, value in own.items() if key != "description"}
        return spec
