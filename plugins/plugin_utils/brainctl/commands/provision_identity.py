"""Give a robot, or a brain, a Google service account that reads only its own secrets. Running it again rotates the key.

It writes <robot id>.env and the key into a directory, and needs no Docker. The old key works until the next run, so
that whatever reads the file can be restarted first. The operator's token comes from --token, else
BINABIK_OPERATOR_TOKEN, else `gcloud auth print-access-token`, and is never stored.

example:
  provision-identity provision --project-id acme-dev --robot-id rap-1 --env-file ~/r1.env
"""

from __future__ import annotations

import argparse
from pathlib import Path

from ....module_utils._base.errors import Fault, Refused
from ....module_utils._operations.identity.directory_storage import DirectoryStorage
from ....module_utils._settings.identity import scope_id_problem
from .. import provisioning
from ..invocation import Invocation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    provisioning.add_options(parser, kind="robot", robot_id=None)
    text = "where the key and its record are kept (default ~/.config/binabik/<kind>)"
    parser.add_argument("--directory", type=Path, metavar="DIR", help=text)
    text = "set the variables in this file, such as the robot's r1.env, and leave its other lines"
    parser.add_argument("--env-file", type=Path, metavar="FILE", help=text)


def run(call: Invocation) -> int:
    args, name = call.args, call.args.robot_id
    if problem := scope_id_problem(name):
        raise Refused([Fault("", "--robot-id", problem)])
    directory = (args.directory or Path("~/.config/binabik", args.kind)).expanduser()
    storage = DirectoryStorage(
        directory, env_files={name: args.env_file.expanduser().absolute()} if args.env_file else {}
    )
    earlier = provisioning.settings_on_record(storage.read([name]).instances[name].record)
    return provisioning.provision_and_report(call, provisioning.identity_from(call, name, name, earlier), storage)
