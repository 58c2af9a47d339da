"""Parsers for single values. None of them repeats the value in its error, since it may be a secret."""

from __future__ import annotations

import ipaddress
import posixpath
import re
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import urlsplit

from .._base.redact import one_line
from .fields import Invalid, Problems, accepts, check_count, shown_key, word_of

T = TypeVar("T")
Parser = Callable[[object], T]

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_BOOLEAN_PATTERN = "^([Tt]rue|TRUE|[Yy]es|YES|[Oo]n|ON|[Ff]alse|FALSE|[Nn]o|NO|[Oo]ff|OFF)$"
_SIZE_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
WORLD_SERVICE_PORT = 9240


@accepts(type="string")
def text(raw: object) -> str:
    if not isinstance(raw, str):
        raise Invalid("must be text; put it in quotes")
    if len(raw) > 4096:
        raise Invalid("is over the limit of 4096 characters")
    if "\t" in raw or one_line(raw) != raw:
        raise Invalid("must be one line, with no control characters")
    return str(raw)


def matching(pattern: str, rule: str) -> Parser[str]:
    @accepts(type="string", pattern=f"^(?:{pattern})$")
    def parse(raw: object) -> str:
        if not re.fullmatch(pattern, value := text(raw), re.ASCII):
            raise Invalid(f"must be {rule}")
        return value

    return parse


def one_of(*choices: str) -> Parser[str]:
    @accepts(enum=list(choices))
    def parse(raw: object) -> str:
        if raw not in choices:
            raise Invalid(f"must be one of {', '.join(choices)}")
        return str(raw)

    return parse


@accepts(anyOf=[{"type": "boolean"}, {"type": "string", "pattern": _BOOLEAN_PATTERN}])
def boolean(raw: object) -> bool:
    # Text too, because -e and INI inventories give nothing else.
    value = _BOOLEANS.get(word_of(raw).lower())
    if value is None:
        raise Invalid("must be true or false")
    return value


def integer(low: int, high: int) -> Parser[int]:
    @accepts(type=["integer", "string"], minimum=low, maximum=high, pattern="^[0-9]+$")
    def parse(raw: object) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", word_of(raw)) or not low <= int(str(raw)) <= high:
            raise Invalid(f"must be a whole number from {low} to {high}")
        return int(str(raw))

    return parse


def number(low: float, high: float) -> Parser[float]:
    @accepts(type=["number", "string"], minimum=low, maximum=high, pattern="^[0-9.]+$")
    def parse(raw: object) -> float:
        if not re.fullmatch(r"[0-9]*\.?[0-9]+", word_of(raw)) or not low <= float(str(raw)) <= high:
            raise Invalid(f"must be a number from {low:g} to {high:g}")
        return float(str(raw))

    return parse


@accepts(type=["string", "number"])
def byte_size(raw: object) -> int:
    match = re.fullmatch(r"([0-9]{1,19}(?:\.[0-9]+)?) ?(?:([kmg])i?)?b?", word_of(raw).lower())
    size = int(float(match[1]) * _SIZE_UNITS[match[2] or ""]) if match else 0
    if size < 6 * 2**20:
        raise Invalid("must be a size of at least 6m, such as 512m or 2g")
    if size >= 2**63:
        raise Invalid("is more than Docker can count; use a size such as 512m or 2g")
    return size


@accepts(type="string")
def ip_address(raw: object) -> str:
    if not is_ip_address(address := text(raw)):
        raise Invalid("must be an IP address, such as 127.0.0.1")
    return str(ipaddress.ip_address(address))


def is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    # The library takes any text at all after a %, as an interface's name.
    return bool(re.fullmatch(r"[^%]+(%[\w.-]*\w)?", name, re.ASCII))


@accepts(type="string")
def host_name(raw: object) -> str:
    name = text(raw)
    if not is_ip_address(name) and not re.fullmatch(r"(?:\w[\w-]{0,62}\.)*\w[\w-]{0,62}\.?", name, re.ASCII):
        raise Invalid("must be a host name or an IP address, with no scheme or port")
    # The resolver would take 10.0.5 for 10.0.0.5, and 010.0.0.5 for 8.0.0.5.
    if re.fullmatch(r"[\d.]+", name) and not is_ip_address(name):
        raise Invalid("is not an IP address: that has four numbers up to 255, with no leading zeros")
    return name.removesuffix(".")


@accepts(type="string")
def path(raw: object) -> str:
    if not (value := text(raw)):
        raise Invalid("must be a path")
    return posixpath.normpath(value)


@accepts(type="string", pattern="^/")
def container_path(raw: object) -> str:
    """As Docker reports it back, or every run would see a changed mount."""
    if not (value := text(raw)).startswith("/") or (value := "/" + posixpath.normpath(value).lstrip("/")) == "/":
        raise Invalid("must be an absolute path in the container")
    return value


@accepts(type="string", pattern="^~?/")
def absolute_path(raw: object) -> str:
    value = path(raw)
    if not value.startswith(("/", "~/")):
        raise Invalid("must start with / or ~/")
    return value


@accepts(type="string", pattern="^[Hh][Tt][Tt][Pp][Ss]?://")
def server_url(raw: object) -> str:
    url = text(raw)
    try:
        parts = urlsplit(url)
        server_port = parts.port
    except ValueError:
        raise Invalid("has an invalid host or port") from None
    if parts.scheme not in ("http", "https") or not parts.hostname or " " in url:
        raise Invalid("must be an http or https URL with no spaces")
    if server_port == WORLD_SERVICE_PORT:
        raise Invalid(f"is the world service (port {WORLD_SERVICE_PORT}), which a brain must not attach; remove it")
    return url


def list_of(parse_item: Parser[T]) -> Parser[tuple[T, ...]]:
    @accepts(type="array", items=parse_item)
    def parse(raw: object) -> tuple[T, ...]:
        if not isinstance(raw, list | tuple):
            raise Invalid("must be a list")
        check_count(raw)
        return tuple(mapping_of(str, parse_item)(dict(enumerate(raw, 1))).values())

    return parse


def mapping_of(parse_key: Parser[str], parse_value: Parser[T]) -> Parser[dict[str, T]]:
    @accepts(type="object", propertyNames=parse_key, additionalProperties=parse_value)
    def parse(raw: object) -> dict[str, T]:
        if not isinstance(raw, Mapping):
            raise Invalid("must be a mapping")
        check_count(raw)
        values: dict[str, T] = {}
        problems: Problems = []
        for key, value in raw.items():
            try:
                name = parse_key(key)
            except Invalid as invalid:
                problems += invalid.under(shown_key(key))
                continue
            try:
                values[name] = parse_value(value)
            except Invalid as invalid:
                problems += invalid.under(name)
        if problems:
            raise Invalid(problems)
        return values

    return parse


@accepts(type=["array", "string"], items=text)
def names(raw: object) -> tuple[str, ...]:
    """A list of names, or the comma-separated text that `-e` gives."""
    listed = list_of(text)(raw.replace(",", " ").split() if isinstance(raw, str) else raw)
    if isinstance(raw, str) and not listed:
        raise Invalid("is empty; give names, or leave it out")
    return listed


port = integer(1, 65535)
stop_timeout = integer(1, 3600)
instance_name = matching(
    r"[A-Za-z0-9][\w-]{0,62}", "up to 63 letters, digits, - and _, starting with a letter or digit"
)
robot_id = matching(r"[\w-]+", "letters, digits, - and _ only; a brain exits on any other ROBOT_ID")
# Docker's own grammar. A reference becomes part of a path in its API, where `..` would lead elsewhere.
image = matching(
    r"(?:\w[\w.-]*(?::\d+)?/)?[a-z0-9]+(?:(?:[./]|__?|-+)[a-z0-9]+)*(?::\w[\w.-]{0,127})?(?:@sha256:[0-9a-f]{64})?",
    "an image reference, such as binabik-brain:latest",
)
