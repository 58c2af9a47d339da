"""`brain_sources`: the repositories that the images are built from, and how."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from . import values
from .fields import Invalid, section_of, setting

BRAIN = "brain"
HOST_REPOSITORY = "brain-host"
_LOGIN = re.compile(r"(?i)(https?://)([^/]*)@")

_name = values.matching(r"\w[\w.-]{0,99}", "a folder name")
_ref = values.matching(r"(?!.*\.\.)\w[\w./+@-]{0,199}", "a branch, tag or commit")
_file = values.matching(r"(?!.*/\.\.(/|$))\w[\w.-]*/.+", "<repository>/<path>, such as brain-host/Dockerfile")
_ssh_option = values.matching(r"[A-Za-z]+=.+", "Name=value, as for ssh -o")


@dataclass(frozen=True)
class Address:
    """A URL apart from its login, which must reach no command line, message or git config."""

    url: str = ""
    login: str = field(default="", repr=False)

    @property
    def user_and_password(self) -> tuple[str, str]:
        user, _, password = self.login.partition(":")
        return unquote(user), unquote(password)


def split_login(url: str) -> Address:
    found = _LOGIN.match(url)
    return Address(found[1] + url[found.end() :], found[2]) if found else Address(url)


def _address(raw: object) -> Address:
    address = split_login(values.text(raw).strip())
    if not re.fullmatch(r"/.+|(https?|ssh|git|file)://.+|([\w.-]+@)?\w[\w.-]*:(?!:|//).+", address.url):
        raise Invalid("must be an https or ssh URL, user@host:path, or an absolute path")
    if re.match(r"https?://.*@|\w+://[^/:@]*:.*@", address.url):
        raise Invalid("can have a password only with http or https, and with each / in it written as %2F")
    for part in address.user_and_password:
        values.text(part)
    return address


@dataclass(frozen=True)
class Repository:
    url: Address = setting(_address, "Where to clone and fetch from. Default: an existing clone's remote.", Address)
    ref: str = setting(_ref, "A branch, tag or commit. Default: the branch that is checked out.", "")
    path: str | None = setting(values.absolute_path, "Its checkout. Default: <src>/<name>.")


@dataclass(frozen=True)
class Recipe:
    dockerfile: str = setting(_file, "The Dockerfile, as <repository>/<path>.", MISSING)
    context: str | None = setting(_name, "The repository whose files are at the top of the context.")
    folders: tuple[str, ...] = setting(values.list_of(_name), "Repositories to put in folders of their name.", tuple)
    files: tuple[str, ...] = setting(values.list_of(_file), "More files, as <repository>/<pattern>.", tuple)
    allow: tuple[str, ...] = setting(values.list_of(_file), "Files that only look like secrets.", tuple)

    @property
    def repositories(self) -> list[str]:
        """The one that matters most comes first."""
        single_files = (each.partition("/")[0] for each in (self.dockerfile, *self.files))
        return list(dict.fromkeys(filter(None, (self.context, *self.folders, *single_files))))


USUAL = {
    BRAIN: Recipe(
        f"{HOST_REPOSITORY}/Dockerfile",
        folders=("robot-voice-chat", "robot-mcp-kit"),
        files=(f"{HOST_REPOSITORY}/*",),
    ),
    "memory": Recipe("robot-mcp-memory/Dockerfile", context="robot-mcp-memory"),
}


def _repository(raw: object) -> Repository:
    return section_of(Repository)({"url": raw} if isinstance(raw, str) else {} if raw is None else raw)


@dataclass(frozen=True)
class Sources:
    repositories: Mapping[str, Repository] = setting(
        values.mapping_of(_name, _repository), "By name: a URL, or url, ref and path.", dict
    )
    brain: Recipe | None = setting(section_of(Recipe), "How to build brain_image, if not in the usual way.")
    memory: Recipe | None = setting(section_of(Recipe), "How to build memory's image, if not in the usual way.")
    builder: str | None = setting(values.text, "The one host that builds and pushes. The others pull.")
    ssh_options: tuple[str, ...] = setting(values.list_of(_ssh_option), "Options for git's ssh.", tuple)
    fetch_timeout: int = setting(values.integer(1, 3600), "Seconds that a remote may stay silent.", 30)
    # As the user wrote it, less the logins.
    declared: Mapping[str, Any] = field(default_factory=dict)

    @property
    def recipes(self) -> dict[str, Recipe]:
        """By target: the recipe that is given, or else the usual one if its main repository is."""
        usual = {target: recipe for target, recipe in USUAL.items() if recipe.repositories[0] in self.repositories}
        return {target: recipe for target in USUAL if (recipe := getattr(self, target) or usual.get(target))}


def parse_sources(raw: Any) -> Sources:
    sources = section_of(Sources)(raw)
    if not sources.recipes:
        raise Invalid("builds nothing; list robot-voice-chat or robot-mcp-memory under repositories, or give a recipe")
    used = dict.fromkeys(name for recipe in sources.recipes.values() for name in recipe.repositories)
    problems = [(name, "is part of a build; add it") for name in used if name not in sources.repositories]
    problems = [problem for problem in problems if problem[0] != HOST_REPOSITORY]
    problems += [
        (name, f"is part of no build; those use {', '.join(used)}")
        for name in sources.repositories
        if name not in {*used, HOST_REPOSITORY}
    ]
    if problems:
        raise Invalid(Invalid(problems).under("repositories"))
    repositories = {
        name: {"url": each.url.url or None, "ref": each.ref or None, "path": each.path}
        for name, each in sources.repositories.items()
    }
    return replace(sources, declared={**raw, "repositories": repositories})
