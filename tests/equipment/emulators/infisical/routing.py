"""The emulator's table of routes."""

import re
from dataclasses import dataclass

from tests.equipment.emulators.infisical.model import Failure

_ROUTES = []


@dataclass
class Call:
    """One request. `data` is the query of a GET, or else the body."""

    server: object
    caller: object
    data: dict


def route(method, template):
    def register(handler):
        _ROUTES.append((method, re.compile(re.sub(r"\{\w+\}", "([^/]+)", template)), handler))
        return handler

    return register


def resolve(method, path):
    for routed_method, pattern, handler in _ROUTES:
        if routed_method == method and (match := pattern.fullmatch(path)):
            return handler, match.groups()
    raise Failure(404, f"Route {method}:{path} not found", "Not Found")
