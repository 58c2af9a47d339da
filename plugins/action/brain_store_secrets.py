"""Write the provider keys that the play's hosts declare."""

from __future__ import annotations

from typing import Any

from ..module_utils._settings.rotation import ROTATION_OPTIONS, parse_rotation_options
from ..plugin_utils._credentials import authority_of
from ..plugin_utils._store_secrets import StoreSecretsAction


class ActionModule(StoreSecretsAction):
    def work(self) -> dict[str, Any]:
        given, stores = parse_rotation_options(self.variables(ROTATION_OPTIONS)), authority_of(self)
        placed = self.declared(self.task_vars["ansible_play_hosts_all"])
        if placed and self.host.only:
            named = {("robot", one.robot_id) for one in self.identities() if one.name in self.host.only}
            placed = {key: secret for key, secret in placed.items() if (secret.scope, secret.scope_id) in named}
        reachable = {key: secret for key, secret in placed.items() if key[0].store in stores}
        result = self.write(reachable, given.store_grace_days, lambda secret: secret.id in self.host.overwrite)
        for store in sorted({location.store for location, _ in placed} - stores.keys()):
            result["report"].append(
                f"Note: the secrets in {store} were not checked, since no operator token was given."
            )
        return result
