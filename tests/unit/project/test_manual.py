"""The manual's links lead somewhere, and its examples are ones that the collection accepts."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

from ansible_collections.binabik.brain.plugins.action.companion import declared
from ansible_collections.binabik.brain.plugins.module_utils._ansible.host_module import HOST_SETTINGS
from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.systems import SETTINGS
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.provider_keys import parse_secrets
from ansible_collections.binabik.brain.plugins.module_utils._settings.sources import parse_sources
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.plugin_utils._variables import brain_variables
from ansible_collections.binabik.brain.plugins.plugin_utils.brainctl.parsers import BRAINCTL, PROVISION_IDENTITY, parse

ROOT = Path(__file__).parents[3]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("tests/*/*/README.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SECRET_LISTS = ("brain_store_secrets", "brain_rotate_provider_keys")
# What a fragment about one setting leaves out.
REQUIRED = {"agentibrain_api_image": "api:1", "agentibrain_ops_image": "ops:1", "brain_v42_image": "v42:1"}


def prose(page):
    return FENCE.sub("", page.read_text())


def blocks(language):
    return [(page.name, text) for page in PAGES for kind, text in FENCE.findall(page.read_text()) if kind == language]


def anchors(page):
    """As GitHub makes them, with a number after each repeat."""
    slugs = [
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.+)", prose(page))
    ]
    return {f"{slug}-{repeat}" if (repeat := slugs[:at].count(slug)) else slug for at, slug in enumerate(slugs)}


def dead_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def load(text):
    return yaml.safe_load(re.sub(r"\{\{ (vault_\w+) \}\}", r"\1-0123456789", text).replace("<digest>", "0" * 64))


def validate(variables):
    parse_host(brain_variables(variables, HOST_SETTINGS))
    if "brain_sources" in variables:
        parse_sources(variables["brain_sources"])
    for name in variables.keys() & SECRET_LISTS:
        if faults := parse_secrets(variables[name])[1]:
            raise Refused(faults)
    for system in SETTINGS:
        declared(system, REQUIRED | variables, lambda value: value)


def hosts_of(example):
    """Each host's variables. An example with no groups is one host's."""
    groups = [group for group in example.values() if isinstance(group, dict) and "hosts" in group]
    return [variables or {} for group in groups for variables in group["hosts"].values()] or [example]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    assert list(dead_links(page)) == []


def test_a_dead_link_or_anchor_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `up` flags\n```sh\n# Note\n```\n[a](#the-up-flags) [b](b.md) [c](a.md#note) [d](a.md)\n")
    assert list(dead_links(page)) == ["b.md", "a.md#note"]


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_every_page_that_a_source_file_names_exists():
    files = [path for part in ("plugins", "roles", "playbooks") for path in (ROOT / part).rglob("*")]
    texts = [path.read_text() for path in files if path.suffix in (".py", ".yml")]
    named = {page for text in texts for page in re.findall(r"\bdocs/[\w-]+\.md", text)}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_every_inventory_example_validates():
    examples = [(name, example) for name, text in blocks("yaml") if isinstance(example := load(text), dict)]
    folder = ROOT / "inventories/example"
    shared = load((folder / "group_vars/brain_hosts/settings.yml").read_text())
    examples += [(folder.name, shared | host) for host in hosts_of(load((folder / "hosts.yml").read_text()))]
    refusals = []
    for name, example in examples:
        for variables in hosts_of(example):
            try:
                validate(variables)
            except Refused as refusal:
                refusals.append(f"{name}: {refusal}")
    assert len(examples) > 5 and refusals == []


@pytest.mark.parametrize(
    "text",
    [
        "brain_instances: [{name: a, robto: rap-1}]",
        "brain_sources: {repositories: {a: {reff: main}}}",
        "brain_store_secrets: [{key: GROQ_API_KEY, value: no-scope}]",
        "agentibrain_mcp: {image: 'mcp:1'}",
    ],
)
def test_a_faulty_example_is_refused(text):
    with pytest.raises(Refused):
        validate(load(text))


def test_every_command_names_a_playbook_or_parses():
    programs = {program.name: program for program in (BRAINCTL, PROVISION_IDENTITY)}
    lines = [line for _, text in blocks("sh") for line in text.replace("\\\n", "").splitlines()]
    playbooks = {name for line in lines for name in re.findall(r"ansible-playbook .*binabik\.brain\.([\w.]+)", line)}
    assert (
        playbooks
        and [name for name in playbooks if not (ROOT / f"playbooks/{name.replace('.', '/')}.yml").exists()] == []
    )
    commands = [shlex.split(re.sub(r"^[A-Z_]+=\S+ ", "", line), comments=True) for line in lines]
    # A command that does not parse exits.
    assert [parse(programs[words[0]], words[1:]) for words in commands if words and words[0] in programs]
