#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_installed
short_description: Run another module from the copy that brainctl installed (internal)
version_added: 0.2.0
description:
  - Ansible packs a module with all that it imports, and the host compiles that, on every run. A host that has this very
    version of brainctl has the same files already, compiled, so the action plugins try this small module first.
  - It imports nothing of Ansible's. The action plugin has validated the other module's arguments.
extends_documentation_fragment: binabik.brain._module.brain_installed
"""

EXAMPLES = r"""
- name: Deploy the host, from its own copy of the engine if that is current
  binabik.brain.brain_host:
"""

RETURN = r"""
not_installed:
  description: The host has no such copy, and nothing was done.
  returned: in place of the other module's result
  type: bool
"""

import sys

# Python looks for imports in the current directory first, where anyone may have put a json.py.
sys.path[:] = filter(None, sys.path)

import hashlib
import json
import os
from importlib import import_module
from pathlib import Path

# This mark makes it one of Ansible's JSONARGS modules, which are sent as they are, with their arguments written in.
_ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""
_PACKAGE = "binabik_brain"


def _find(library: str, user: str | None) -> Path | None:
    """`~/` is the home of the brains' account, which under sudo defaults to the one that logged in."""
    user = user or (os.environ.get("SUDO_USER", "") if os.geteuid() == 0 else "")
    try:
        path = Path(f"~{user}{library[1:]}" if library.startswith("~/") else library).expanduser()
        start, sources = len(f"{path / _PACKAGE}/"), {}
        for directory, children, names in os.walk(path / _PACKAGE):
            children[:] = (name for name in children if name != "__pycache__")
            sources.update({f"{directory}/{name}"[start:]: Path(directory, name).read_bytes() for name in names})
    except (OSError, RuntimeError):
        return None
    # A copy that has been damaged or edited no longer has the digest in its name. This repeats `digest_of`,
    # since nothing of the collection can be imported yet.
    content = b"\0".join(os.fsencode(name) + b"\0" + sources[name] for name in sorted(sources))
    return path if path.name == f"lib-{hashlib.sha256(content).hexdigest()[:16]}" else None


def main() -> None:
    request = json.loads(_ARGUMENTS).get("request")
    if not (request and (library := _find(request["library"], request["user"]))):
        print(json.dumps({"not_installed": True}))
        return
    # Under sudo, the directory of the account that logged in may be closed, and git fails there.
    if not os.access(".", os.R_OK):
        os.chdir("/")
    # Only the account that can delete the compiled files writes them.
    sys.dont_write_bytecode = request["reads_only"] or library.stat().st_uid != os.geteuid()
    sys.path.append(str(library))
    boundary = import_module(f"{_PACKAGE}.plugins.module_utils._ansible.host_module")
    boundary.validated_arguments.update(params=request["params"], check_mode=request["check_mode"])
    import_module(f"{_PACKAGE}.plugins.modules.{request['module']}").main()


if __name__ == "__main__":
    main()
