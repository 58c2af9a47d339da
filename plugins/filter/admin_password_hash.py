# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: admin_password_hash
short_description: Make a brain's ADMIN_PASSWORD_HASH from a password
version_added: 0.2.0
author: The binabik.brain maintainers (@binabik)
description:
  - Gives an Argon2id hash with argon2-cffi's default costs. The password stays on the controller.
  - The same password and salt always give the same hash, so a run restarts no brain unless one of them changes.
requirements: [argon2-cffi on the controller]
positional: salt
options:
  _input:
    description: The password.
    type: str
    required: true
  salt:
    description: Any text that tells this use of the password from others, such as the host's or the brain's name.
    type: str
    required: true
"""

EXAMPLES = r"""
brain_secret_env:
  ADMIN_PASSWORD_HASH: "{{ vault_admin_password | binabik.brain.admin_password_hash(inventory_hostname) }}"
"""

RETURN = r"""
_value:
  description: The hash, which starts with C($argon2id$).
  type: str
"""

import hashlib
from collections.abc import Callable
from functools import cache

from ansible.errors import AnsibleFilterError


def admin_password_hash(password: object, salt: object) -> str:
    # str() raises for an undefined variable, which Ansible then reports by name.
    text = str(password)
    if isinstance(password, int | float | list | dict | None) or not text or "\n" in text:
        raise AnsibleFilterError("admin_password_hash needs a password of one line of text; put it in quotes")
    if not (salt := str(salt)):
        raise AnsibleFilterError("admin_password_hash needs a salt, such as inventory_hostname")
    return _hash(text, salt)


@cache
def _hash(password: str, salt: str) -> str:
    try:
        from argon2.low_level import Type, hash_secret
    except ImportError:
        raise AnsibleFilterError("admin_password_hash needs argon2-cffi on the controller; install it") from None
    # The costs are spelt out, since a library that raised its defaults would restart every brain.
    salt_bytes = hashlib.sha256(f"binabik.brain {salt}".encode()).digest()[:16]
    costs = {"time_cost": 3, "memory_cost": 65536, "parallelism": 4, "hash_len": 32}
    return hash_secret(password.encode(), salt_bytes, type=Type.ID, **costs).decode()


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        return {"admin_password_hash": admin_password_hash}
