"""The schema that editors use agrees with the collection's own validation."""

import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._settings.variables import known_variables
from tests.unit.project.test_manual import blocks, load, validate

ROOT = Path(__file__).parents[3]
SCHEMA = json.loads((ROOT / "schemas/inventory.json").read_text())
VALIDATOR = Draft7Validator(SCHEMA)


def places(variables):
    """The variables in each place where an inventory can hold them."""
    yield variables
    yield {"brain_hosts": {"vars": variables}}
    yield {"all": {"children": {"brain_hosts": {"hosts": {"bare": None, "lab1": variables}}}}}


def test_the_schema_is_valid_and_describes_every_variable():
    Draft7Validator.check_schema(SCHEMA)
    described = {name for name, each in SCHEMA["definitions"]["variables"]["properties"].items() if each["description"]}
    assert described == set(known_variables())


def test_the_manuals_examples_and_the_projects_inventories_pass():
    files = [*ROOT.glob("inventories/**/*.yml"), *ROOT.glob("molecule/*/inventory.yml"), ROOT / "demo/inventory.yml"]
    examples = [(str(path), yaml.safe_load(path.read_text())) for path in files]
    examples += [(page, load(text)) for page, text in blocks("yaml")]
    assert len(examples) > 10
    assert [(name, error.message) for name, example in examples for error in VALIDATOR.iter_errors(example)] == []


@pytest.mark.parametrize(
    "text",
    [
        "brain_instances: [{name: a, port: '8001', hold: 'yes', limits: {memory: 2g, cpus: 1.5}, robot: null}]",
        "brain_instances: [{name: a, env: {COUNT: '3'}, overrides: {agent.steps: 5, agent.tools: [a, b]}}]",
        "brain_sources: {repositories: {robot-mcp-memory: 'git@git.example.com:memory.git', brain-host: null}}",
        "brain_v42_clients: [laptop, {name: ci, families: read}]",
        "{brain_only: 'a,b', brain_my_helper: {anything: [1]}, other: 2}",
    ],
)
def test_each_form_that_the_collection_accepts_passes(text):
    validate(load(text))
    assert all(VALIDATOR.is_valid(place) for place in places(load(text)))


def test_a_template_passes_for_any_value():
    variables = {"brain_memory": "{{ memory }}", "brain_instances": ["{{ one }}", {"name": "a", "port": "{{ n + 1 }}"}]}
    assert VALIDATOR.is_valid(variables)


@pytest.mark.parametrize(
    "text",
    [
        "brain_instances: {name: a}",
        "brain_instances: [{robot: rap-1}]",
        "brain_instances: [{name: a, planer: groq}]",
        "brain_instances: [{name: a, planner: openai}]",
        "brain_instances: [{name: a, port: 99999}]",
        "brain_instances: [{name: 'a b'}]",
        "brain_instances: [{name: a, hold: perhaps}]",
        "brain_instances: [{name: a, mounts: [{source: /a, target: relative}]}]",
        "brain_instances: [{name: a, identity: {store: google, project: acme-dev, acount: b}}]",
        "brain_memory: {auth: open}",
        "brain_root: relative",
        "brain_sources: {repositories: {robot-mcp-memory: {reff: main}}}",
        "agentibrain_mcp: {image: 'mcp:1'}",
    ],
)
def test_a_mistake_is_refused_by_both(text):
    with pytest.raises(Refused):
        validate(load(text))
    assert not any(VALIDATOR.is_valid(place) for place in places(load(text)))
