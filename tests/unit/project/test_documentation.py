"""The modules' documentation, judged by Ansible's own tools."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import yaml

from tests.support.playbooks import ansible_environment

ROOT = Path(__file__).parents[3]
MODULES = sorted(path.stem for path in ROOT.glob("plugins/modules/*.py"))
# A private interface of ansible-test. Its public one needs a download from a host that may be out of reach.
VALIDATOR = Path(find_spec("ansible_test").origin).parent / "_util/controller/sanity/validate-modules"


def test_every_module_passes_validate_modules(tmp_path):
    collection = tmp_path / "ansible_collections/binabik/brain"
    for part in ("plugins", "meta"):
        shutil.copytree(ROOT / part, collection / part)
    version = yaml.safe_load((ROOT / "galaxy.yml").read_text())["version"]
    paths = {"PYTHONPATH": os.pathsep.join(map(str, (VALIDATOR, tmp_path))), "ANSIBLE_COLLECTIONS_PATH": str(tmp_path)}
    arguments = ["--arg-spec", "--format=json", "--collection", "ansible_collections/binabik/brain"]
    # The validator is silent about good modules, so a bad one shows that it looked.
    (collection / "plugins/modules/planted.py").write_text("#!/usr/bin/python\nundocumented = True\n")
    files = [f"plugins/modules/{name}.py" for name in (*MODULES, "planted")]
    done = subprocess.run(
        [sys.executable, VALIDATOR / "validate.py", *arguments, f"--collection-version={version}", *files],
        cwd=collection,
        env={**ansible_environment(tmp_path), **paths},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout, done.stderr
    reports = json.loads(done.stdout)
    assert reports.pop("plugins/modules/planted.py")["errors"]
    # Its arguments are written into it, so the validator cannot run it to learn its options. It has none.
    assert [error["code"] for error in reports.pop("plugins/modules/brain_installed.py")["errors"]] == ["import-error"]
    assert [f"{path}: {error['code']}: {error['msg']}" for path in reports for error in reports[path]["errors"]] == []


def test_every_module_and_role_renders_in_ansible_doc(tmp_path):
    roles = sorted(path.name for path in (ROOT / "roles").iterdir())
    for kind, names in (("module", MODULES), ("role", roles), ("filter", ["secret_condition"])):
        command = [
            Path(sys.executable).with_name("ansible-doc"),
            "-t",
            kind,
            *(f"binabik.brain.{each}" for each in names),
        ]
        output = subprocess.check_output(
            command, env=ansible_environment(tmp_path), text=True, stdin=subprocess.DEVNULL
        )
        assert set(re.findall(r"^> [A-Z]+:? \W?binabik\.brain\.(\w+)", output, re.MULTILINE)) == set(names)
