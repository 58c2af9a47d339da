"""The tables of docs/reference.md."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import MISSING

from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import Setting
from ansible_collections.binabik.brain.plugins.module_utils._settings.host import Host
from ansible_collections.binabik.brain.plugins.module_utils._settings.manifest import Server
from ansible_collections.binabik.brain.plugins.module_utils._settings.variables import sections

from .schema import nested_section, typed_settings


def _default(setting: Setting) -> str:
    value = setting.default
    if value is MISSING:
        return "required"
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if isinstance(value, tuple):
        value = ", ".join(map(str, value))
    if isinstance(value, str | int | float) and value:
        return "a space" if value == " " else f"`{value}`"
    return ""


def _markdown(doc: str) -> str:
    # Outside backticks, Markdown would take <name> for a tag.
    return re.sub(r"`[^`]*`|<", lambda found: "&lt;" if found[0] == "<" else found[0], doc).replace("|", r"\|")


def _link(heading: str) -> str:
    return "#" + heading.replace(".", "").replace(" ", "-").lower()


def _tables(section: type, path: str, headings: dict[type, str]) -> Iterator[str]:
    """A section's table, and then those of the sections in it. `headings` has each one that is on the page already."""
    nested = []
    yield "| Name | Default | Meaning |\n| --- | --- | --- |"
    for each, annotation in typed_settings(section):
        name, meaning = each.name if path else each.variable, _markdown(each.doc)
        if inner := nested_section(annotation, each.parse):
            if inner not in headings:
                headings[inner] = f"{path}.{name}".lstrip(".")
                nested.append(inner)
            meaning += f" See [its keys]({_link(headings[inner])})."
        if each.playbooks != getattr(section, "PLAYBOOKS", ()):
            meaning += f" {_read_by(each.playbooks)}"
        yield f"| `{name}` | {_default(each)} | {meaning} |"
    for inner in nested:
        yield f"\n### {headings[inner]}\n"
        yield from _tables(inner, headings[inner], headings)


def _read_by(playbooks: tuple[str, ...]) -> str:
    return f"Read by {', '.join(f'`{name}`' for name in playbooks) or 'every playbook'}."


def reference() -> str:
    """Each file in `_settings` is one part of the page."""
    lines: list[str] = []
    headings: dict[type, str] = {}
    for section in sections():
        name = section.__module__.rpartition(".")[2]
        title = f"## {'runs' if name == 'variables' else name}\n"
        if title not in lines:
            lines.append(title)
        summary = "The settings of a brain host." if section is Host else str(section.__doc__).splitlines()[0]
        lines += [f"{_markdown(summary)} {_read_by(getattr(section, 'PLAYBOOKS', ()))}\n"]
        lines += [*_tables(section, "", headings), ""]
        if section is Host:
            lines += ["### A server in a manifest\n", *_tables(Server, "servers", headings), ""]
    return "\n".join(lines)
