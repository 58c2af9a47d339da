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
  - It takes the other module's arguments, and learns where that is from its environment.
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

import atexit
import gc
import hashlib
import json
import os
import sys
from importlib import import_module
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

REQUEST_VARIABLE = "BINABIK_INSTALLED_MODULE"
_PACKAGE = "binabik_brain"


def _find(library: str, user: str | None) -> Path | None:
    """`~/` is the home of the brains' account, which under sudo defaults to the one that logged in."""
    user = user or (os.environ.get("SUDO_USER", "") if os.geteuid() == 0 else "")
    try:
        path = Path(f"~{user}{library[1:]}" if library.startswith("~/") else library).expanduser()
        files = (each for each in (path / _PACKAGE).rglob("*.*") if ".pyc" not in each.suffixes)
        sources = {str(each.relative_to(path / _PACKAGE)): each.read_text(encoding="utf-8") for each in files}
    except (OSError, RuntimeError, ValueError):
        return None
    # A copy that has been damaged or edited no longer has the digest in its name. This repeats `digest_of`,
    # since importing that would have Ansible pack the settings too.
    text = "\0".join(f"{name}\0{sources[name]}" for name in sorted(sources))
    return path if path.name == f"lib-{hashlib.sha256(text.encode()).hexdigest()[:16]}" else None


def main() -> None:
    request = json.loads(os.environ.pop(REQUEST_VARIABLE, "{}"))
    if request and (library := _find(request["library"], request["user"])):
        # Loading makes no garbage, and neither collecting it meanwhile nor at the exit would free anything.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # Only the account that can delete the compiled files writes them.
        sys.dont_write_bytecode = request["reads_only"] or library.stat().st_uid != os.geteuid()
        sys.path.append(str(library))
        import_module(f"{_PACKAGE}.plugins.modules.{request['module']}").main()
    # Every secret is in `sealed`. From ansible-core 2.22 on, a no_log value is masked in all later output too.
    spec = {name: {"type": "raw", "no_log": name == "sealed"} for name in request.get("options", ())}
    AnsibleModule(spec, supports_check_mode=True).exit_json(not_installed=True)


if __name__ == "__main__":
    main()
