"""brainctl's flags and shell variables. They are parsed, and no command is run."""

from __future__ import annotations

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from unittest import mock

from ansible_collections.binabik.brain.plugins.module_utils._settings.contract import Contract
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.plugin_utils.brainctl import flags, parsers, variables

from ..oracles import REFUSED, SECRET, assert_inert, attempt
from ..target import target

_parser_of = cache(lambda command, build=parsers.parser_of: build(parsers.BRAINCTL, command))
_BEFORE = {"env": {"DEBUG": "1"}, "mounts": [{"source": "a", "target": "/a"}], "hold": True}


@target(
    "main --robot rap-1 --primary --set a.b=1 --no-planner --overrides c=2 --servers-list http://a,http://b",
    "lab --limits memory=2g,cpus=1 --mounts source=b,target=/b,read_only=true --env A=b --unset env.DEBUG --port 1",
    words=[f" {option} " for option in parsers.options_of(_parser_of("up"))],
)
def brainctl_flags(line: str) -> None:
    """A misspelt option never shows its value, and the same `up` again changes nothing."""
    typed = line.split(" ")[:100]  # argparse itself is quadratic in their number.
    for words in ([*typed, f"--tokne={SECRET}"], typed):
        with (
            mock.patch.object(parsers, "parser_of", lambda _, command: _parser_of(command)),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()) as said,
        ):
            try:
                args = parsers.parse(parsers.BRAINCTL, ["up", *words])
            except SystemExit as stop:
                args = None
                assert stop.code == (2 if said.getvalue() else 0)
        assert SECRET not in said.getvalue()
    if args is None or (given := attempt(flags.given_settings, args, Contract())) is REFUSED:
        return
    if (once := attempt(flags.merged, _BEFORE, given, args.unset)) is not REFUSED:
        assert json.dumps(flags.merged(once, given, args.unset), sort_keys=True) == json.dumps(once, sort_keys=True)
        attempt(parse_host, {"instances": [{"name": args.name, **once}]})


@target(
    [["BRAIN_ROOT", "~/a"], ["BRAIN_SETTLE_TIME", "0.5"], ["BRAIN_MEMORY_PORT", "9103"], ["BRAIN_PREFIX", "b-"]],
    words=[variable for variable, _ in variables.VARIABLES.values()],
)
def brainctl_variables(pairs: list[list[str]]) -> None:
    """What a first command stores gives the next one the same paths."""
    if (host := attempt(variables.host_from, dict(pairs), {})) is not REFUSED:
        again = variables.host_from({}, json.loads(json.dumps(host.declared)))
        assert (again.root, again.shared, again.prefix) == (host.root, host.shared, host.prefix)
        assert_inert([host.root, host.shared, host.prefix])
