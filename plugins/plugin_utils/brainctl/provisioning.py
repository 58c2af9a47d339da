"""What `brainctl provision` and `provision-identity` share."""

from __future__ import annotations

import argparse
import importlib
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from ...module_utils._base.errors import BrainError, Fault, Refused
from ...module_utils._operations.identity.credentials import CredentialStorage
from ...module_utils._operations.identity.job import Job
from ...module_utils._operations.identity.provision import provision
from ...module_utils._operations.install.stamp import EXTRAS, INSTALLED, home_of
from ...module_utils._secret_backends.google.project import PACKAGES
from ...module_utils._settings.identity import Identity, OperatorOptions, parse_identity, read_operator_auth
from ...module_utils._state.identities import CredentialRecord
from .console import DRY_RUN
from .invocation import Invocation
from .parsers import add_change_options

# By key of an identity: its flag.
_FLAGS = {"project": "project_id"} | {
    key: key for key in ("site_id", "account", "url", "shared", "credential", "impersonator", "quota_project")
}


def add_options(parser: argparse.ArgumentParser, *, kind: str, robot_id: str | None) -> None:
    """`robot_id` describes the default. With none, the flag is required."""
    add = parser.add_argument
    add("--project-id", metavar="P", help="the Google project; remembered after the first run")
    text = "whose secrets it reads" + (f" (default: {robot_id})" if robot_id else "")
    add("--robot-id", metavar="R", required=robot_id is None, help=text)
    add("--site-id", metavar="S", help="a site whose secrets it reads too; remembered, and '' drops it")
    add("--kind", choices=("brain", "robot"), default=kind, help=f"whose identity it is (default {kind})")
    add("--token", metavar="T", help="the operator's token; other users can see a flag, so prefer the variable")
    add("--account", help="the service account's id, where brain-<name> or robot-<robot id> will not do")
    add("--shared", action=argparse.BooleanOptionalAction, help="let it share its robot id with another such identity")
    add("--credential", choices=("key", "vm"), help="a key file (default), or this Google VM's own account")
    add("--impersonator", metavar="MEMBER", help="where keys are forbidden, who may act as it: user:EMAIL, say")
    add("--quota-project", metavar="P", help="the project that the calls are billed to")
    add("--url", help="an API endpoint in place of Google's usual ones (default: BINABIK_GOOGLE_URL)")
    add("--no-rotate", action="store_true", help="keep a key that works, and only disable earlier ones")
    add("--take-over", action="store_true", help="claim an account that another machine or the old tool made")
    add_change_options(parser)


def settings_on_record(record: CredentialRecord | None) -> dict[str, Any]:
    return asdict(record.identity) if record and record.identity else {}


def identity_from(call: Invocation, name: str, robot_id: str, earlier: Mapping[str, Any]) -> Identity:
    args = call.args
    raw: dict[str, Any] = {"store": "google", "url": call.environ.get("BINABIK_GOOGLE_URL")}
    if args.kind == "robot":
        raw["account"] = f"robot-{robot_id}"
    raw.update({key: earlier[key] for key in _FLAGS if earlier.get(key)})
    raw.update({key: value for key, flag in _FLAGS.items() if (value := getattr(args, flag)) is not None})
    identity, faults = parse_identity(raw, name=name, robot_id=robot_id)
    if identity is None:
        raise Refused(map(_by_flag, faults))
    return replace(identity, kind=args.kind, robot_account=earlier.get("robot_account", ""))


def _by_flag(fault: Fault) -> Fault:
    key = fault.key.removeprefix("identity.")
    flag = f"--{_FLAGS.get(key, key).replace('_', '-')}"
    return Fault(fault.subject, flag, fault.problem)


def provision_and_report(
    call: Invocation, identity: Identity, storage: CredentialStorage, *, deploy: bool = False
) -> int:
    args, name = call.args, identity.name
    _require_libraries(call)
    operator_auth = read_operator_auth(call.environ, OperatorOptions(args.token))
    if "google" not in operator_auth:
        operator_auth["google"] = {"token": _token_from_gcloud(call.environ)}
    call.console.progress(name, f"{identity.account} in {identity.project}, for robot id {identity.robot_id}")
    rotate = not args.no_rotate and _is_provisioned(storage, name)
    job = Job([identity], operator_auth, check=call.dry_run, rotate=rotate, deploy=deploy)
    report = provision(replace(job, take_over=[name] if args.take_over else []), storage)
    files = [f"{name}: its settings are in {each['secrets_file']}" for each in report.identities.values()]
    lines = [
        *(report.actions() or ["Nothing to do."]),
        *(files if _is_provisioned(storage, name) else ()),
        *report.steps,
    ]
    if call.dry_run:
        lines.append(DRY_RUN)
    data = {"changed": report.changed, "dry_run": call.dry_run, "actions": report.actions()}
    data.update(identities=report.identities, steps=report.steps)
    return call.console.result(lines, data, report.warnings, report.errors)


def _is_provisioned(storage: CredentialStorage, name: str) -> bool:
    return storage.read([name]).instances[name].entries.get("BINABIK_SECRETS_BACKEND") == "google"


def _require_libraries(call: Invocation) -> None:
    """A host has only its distribution's packages, and its Python refuses a plain `pip install`."""
    command = [sys.executable, "-m", "pip", "install"]
    if INSTALLED in call.environ:
        extras = str(home_of(call.layout) / EXTRAS)
        # Last, so that the distribution's Docker SDK keeps the `requests` that it was packaged with.
        sys.path.append(extras)
        command += ["--target", extras]
    try:
        for library in ("iam_admin_v1", "resourcemanager_v3", "secretmanager_v1"):
            importlib.import_module(f"google.cloud.{library}")
    except ImportError as error:
        raise BrainError(
            f"provisioning needs Google's libraries ({error}). Either give the brain an `identity` in the inventory "
            f"and run site, which needs none here, or install them (pip is in the package python3-pip):\n"
            f"  {shlex.join(command)} {PACKAGES}"
        ) from error


def _token_from_gcloud(environ: Mapping[str, str]) -> str:
    remedy = "set BINABIK_OPERATOR_TOKEN to what `gcloud auth print-access-token` prints on your own machine"
    if (gcloud := shutil.which("gcloud", path=environ.get("PATH"))) is None:
        raise Refused([Fault("", "--token", f"none was given, and gcloud is not installed here; {remedy}")])
    # Its complaints and its request to sign in again go straight to the operator.
    done = subprocess.run([gcloud, "auth", "print-access-token"], env=environ, stdout=subprocess.PIPE, check=False)
    if done.returncode or not done.stdout.strip():
        raise Refused([Fault("", "--token", f"gcloud gave none; run `gcloud auth login`, or {remedy}")])
    return done.stdout.decode(errors="replace").strip()
