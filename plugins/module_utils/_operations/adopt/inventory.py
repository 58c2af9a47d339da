"""Write settings as an inventory, in which no text from the host is a secret or a template."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from ..._base.errors import BrainError
from ..._settings.fields import names_of
from ..._settings.host import Host

_SECRET_WORD = re.compile(
    r"(^|[._-])((api)?key|token|secret|password|passwd|auth|header|sig|signature)$", re.IGNORECASE
)
_LOGIN = re.compile(r"://[^/\s]*@")
_SUFFIXES = ("", ".yml", ".yaml", ".json")


def secret_setting(instance: Mapping[str, Any]) -> str | None:
    """The setting that seems to hold a secret although it has to stand in the inventory."""
    for url in instance.get("servers", ()):
        query = parse_qsl(url.partition("?")[2])
        if _LOGIN.search(url) or any(_SECRET_WORD.search(name) for name, _ in query):
            return "servers"
    for key, value in instance.get("overrides", {}).items():
        is_literal = isinstance(value, str) and not re.fullmatch(r"\$\{.*\}|true|false|null|", value)
        if is_literal and (_SECRET_WORD.search(key) or _LOGIN.search(value)):
            return f"overrides.{key}"
    return None


def as_variables(settings: Mapping[str, Any]) -> dict[str, Any]:
    order = sorted(names_of(Host), key=lambda name: name == "instances")
    return {f"brain_{name}": settings[name] for name in order if settings.get(name) not in (None, {})}


def render_inventory(host_name: str, settings: Mapping[str, Any]) -> str:
    return render({"brain_hosts": {"hosts": {host_name: as_variables(settings)}}})


def render(document: Mapping[str, Any]) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

        def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
            super().increase_indent(flow, False)

    def text(dumper: Dumper, value: str) -> yaml.ScalarNode:
        is_template = re.search(r"\{[{%#]|^#jinja2:", value)
        return dumper.represent_scalar("!unsafe", value, style='"') if is_template else dumper.represent_str(value)

    Dumper.add_representer(str, text)
    return yaml.dump(
        dict(document), Dumper=Dumper, sort_keys=False, explicit_start=True, allow_unicode=True, width=4096
    )


def default_path(inventory: Path, host: str, *, in_use: bool) -> Path:
    """`in_use` says that the inventory lists the host's brains, so that only a `.new` file will be written."""
    directory = inventory / "host_vars" / host
    files = (directory.with_name(host + suffix) for suffix in _SUFFIXES)
    if directory.is_dir() or not (single := next((each for each in files if each.is_file()), None)):
        return directory / "brain.yml"
    if in_use:
        return single
    # Ansible reads the directory or the file, never both.
    raise BrainError(
        f"{directory}/ would hide {single}; move that into the directory, or set brain_adopt_file. Nothing was changed."
    )


def write_variables(path: Path, text: str, *, aside: bool, check: bool) -> tuple[Path, bool]:
    """Where the text is, and whether it had to be written. Ansible ignores a `.new` file among host variables."""
    content = text.encode()
    try:
        if aside or (path.exists() and path.read_bytes() != content):
            path = path.with_name(f"{path.name}.new")
        changed = not path.exists() or path.read_bytes() != content
        if changed and not check:
            path.parent.mkdir(parents=True, exist_ok=True)
            staging = path.with_name(f".{path.name}.tmp")
            staging.write_bytes(content)
            staging.replace(path)
    except OSError as error:
        raise BrainError(f"cannot write {path}: {error.strerror}; set brain_adopt_file, and adopt again") from error
    return path, changed
