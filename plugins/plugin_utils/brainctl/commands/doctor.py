"""Try each assumption about the images, the robots and this host, and say which are wrong and how to fix them.

Run it first on a real host. It changes nothing that lasts, and stops no brain. With BINABIK_OPERATOR_TOKEN or
INFISICAL_TOKEN set, it tries the secret store too.
"""

from __future__ import annotations

import argparse

from ....module_utils._operations.doctor.doctor import examine
from ....module_utils._operations.doctor.secret_stores import store_checks
from ....module_utils._settings.identity import read_operator_auth
from ..changes import show
from ..invocation import Invocation
from ..parsers import add_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(call: Invocation) -> int:
    records = call.state.instances.values()
    host = call.host(instances=[record.settings for record in records if record.settings])
    report = examine(host, call.request())
    report.add(store_checks(host, read_operator_auth(call.environ)))
    return show(call, report)
