"""Each target notices a parser that is wrong without crashing."""

import re
from dataclasses import replace
from importlib import import_module

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from tests.fuzz.cost import check_growth
from tests.fuzz.oracles import SECRET, attempt
from tests.fuzz.targets import TARGETS

PLUGINS = "ansible_collections.binabik.brain.plugins"
LOGIN = {"repositories": {"robot-mcp-memory": {"url": f"https://me:{SECRET}@git.example/a", "ref": None}}}


def then(change):
    """The real function, with its result changed."""
    return lambda real: lambda *arguments, **options: change(real(*arguments, **options))


def instead(function):
    return lambda _: function


def unchanged(text):
    return text


# By target: what to break, as a module under module_utils or targets and a name in it, and how.
BREAKS = [
    ("env_file", "_files.envfile:needs_quotes", instead(lambda _: False)),
    ("env_edit", "_files.envfile:_assignment", then(lambda line: f"{line}KEEP=1\n")),
    ("yaml_file", "_files.yamlfile:_check_size", instead(unchanged)),
    ("manifest", "_operations.status.evidence:load_yaml", instead(lambda _: {})),
    ("value", "_settings.values:posixpath.normpath", then(lambda path: f"{path}/a")),
    ("image_reference", "_settings.values:image", instead(unchanged)),
    ("robot_tokens", "_settings.environment:robot_tokens", then(lambda tokens: dict.fromkeys(tokens, "same"))),
    ("inventory", "_settings.validate:_NOT_STORED", lambda keys: keys - {"secret_env"}),
    ("inventory", "_settings.fields:shown_key", instead(str)),
    ("sources", "_settings.sources:replace", instead(lambda read, declared: replace(read, declared=LOGIN))),
    ("store_secret", "_operations.identity.provider_keys:Secret", then(lambda secret: replace(secret, key="A__B"))),
    ("state", "_state.records:load_state", then(lambda state: replace(state, secret=f"{state.secret}a"))),
    ("deploy_record", "_state.swaps:read_document", then(lambda record: replace(record, store="a"))),
    ("move_record", "_state.moves:load_move", then(lambda record: replace(record, stamp="../a"))),
    ("backup_record", "_state.backups:now", instead(lambda: "")),
    ("last_checkout", "_state.checkout:is_behind", instead(lambda *_: False)),
    ("mission_rows", "_session.mission_reader:_is_finish", instead(lambda *_: True)),
    ("hold_duration", "_settings.holds:_UNITS", lambda units: {**units, "s": 2}),
    ("hold_record", "_state.holds:epoch", instead(lambda _: 0)),
    ("journal", "_base.text:one_line", instead(unchanged)),
    ("lock_holder", "_session.lock:_try_lock", instead(lambda _: True)),
    ("archive_entries", "_operations.backup.worker:part_of", then(lambda pair: (pair[0], f"../{pair[1]}"))),
    ("archive_header", "_operations.backup.host_files:ROOT", instead("root")),
    ("archive_blocks", "_operations.backup.archive:BLOCK", instead(-(2**20))),
    ("snapshot", "_operations.backup.trees:_content", instead(lambda place, _: [(place / "link").read_bytes()])),
    ("backup_time", "_operations.backup.repository:time_limit", then(lambda limit: limit[:16])),
    ("backup_settings", "_operations.backup.host_files:is_secret", instead(lambda *_: False)),
    ("brain_log", "_operations.status.log_parser:_ABSENT", instead(re.compile(".+"))),
    ("readiness", "_session.report:one_line", instead(unchanged)),
    ("old_container", "_operations.adopt.variables:is_plain", instead(lambda *_: True)),
    ("old_overrides", "_operations.adopt.overrides:override_settings", then(lambda read: {**read, "overrides": {}})),
    ("grant", "_secret_backends.google.policy:secret_condition", then(lambda text: text.replace('rap-1__"', 'rap-"'))),
    ("grant", "_settings.identity:may_read", instead(lambda *_: True)),
    (
        "google_claim",
        "_secret_backends.google.accounts:Ownership.description",
        then(lambda text: text.replace("lab1", "lab2")),
    ),
    (
        "infisical_marks",
        "_secret_backends.infisical.directory:Ownership.merged_into",
        then(lambda entries: entries[1:]),
    ),
    ("brainctl_flags", "brainctl.parsers:suggestion", instead(lambda *_: SECRET)),
    ("brainctl_variables", "brainctl.variables:_FOR_ONE_RUN", instead(("root",))),
    ("v42_settings", "_settings.brain_v42:parse", then(lambda read: replace(read, image="v42:latest"))),
    ("agentibrain_settings", "_settings.agentibrain:parse", then(lambda read: replace(read, url="$(a)"))),
    (
        "alembic_history",
        "_operations.companions.v42.upgrade:ImageMigrations.from_history",
        then(lambda read: replace(read, head="041")),
    ),
    ("serve_entries", "_tailscale.serve:same_target", instead(lambda *_: True)),
    ("redaction", "_base.redact:_spellings", instead(lambda secret: {secret})),
    ("table_cells", "_base.text:one_line", instead(unchanged)),
    ("sealing", "_ansible.sealing:unmask_reply", then(str.upper)),
]


@pytest.mark.parametrize(("name", "place", "broken"), BREAKS, ids=[f"{name}-{place}" for name, place, _ in BREAKS])
def test_a_target_fails_when_its_parser_is_broken(name, place, broken, monkeypatch):
    module, _, path = place.partition(":")
    holder = import_module(f"{PLUGINS}.{'module_utils' if module[0] == '_' else 'plugin_utils'}.{module}")
    *outer, attribute = path.split(".")
    holder = getattr(holder, *outer) if outer else holder
    target = TARGETS[name]
    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(holder, attribute, broken(getattr(holder, attribute)))
        for value in (*target.seeds, *target.findings):
            target.run(value)


def test_every_target_is_shown_to_fail():
    assert {name for name, _, _ in BREAKS} == TARGETS.keys()


@pytest.mark.parametrize("message", ["", f"not {SECRET}", "a\nb", "\x1b[2J"])
def test_a_refusal_that_is_unfit_to_show_is_a_finding(message):
    def refuse():
        raise BrainError(message)

    with pytest.raises(AssertionError):
        attempt(refuse)


def test_quadratic_growth_is_a_finding_and_linear_growth_is_none():
    check_growth(lambda size: size / 1e4)
    with pytest.raises(AssertionError, match="characters took"):
        check_growth(lambda size: (size / 1e5) ** 2)
