"""The floor for changes: only the Engine API calls that replace a container, and the wait until it is ready."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tests.support.waiting import wait_for

from ..harness import Action
from ..workload import STOP_TIMEOUT, Workload, is_ready
from .tool import Tool

_AT_ONCE = 8


class BareApi(Tool):
    name = "bare-api"
    steps = ("create", "all")
    over_ssh = False

    def __init__(self) -> None:
        self._applied: dict[str, dict[str, Any]] = {}

    def prepare(self, workload: Workload) -> Action:
        workload.give_shared_files()
        workload.give_own_files()
        api = workload.host.client.api

        def replace(brain: dict[str, Any]) -> None:
            name, is_new = brain["name"], brain["name"] not in self._applied
            new = api.create_container(
                brain["image"],
                name=name if is_new else f"{name}-{time.monotonic_ns()}",
                environment=[*map("=".join, brain["env"].items()), *brain["secrets_text"].split()],
                labels=brain["labels"],
                ports=[8000],
                host_config=api.create_host_config(
                    binds=brain["volumes"], port_bindings={8000: ("127.0.0.1", brain["port"])}
                ),
            )
            if not is_new:
                api.stop(name, timeout=STOP_TIMEOUT)
            api.start(new)
            wait_for(lambda: is_ready(brain["port"]))
            if not is_new:
                api.remove_container(name)
                api.rename(new, name)
            self._applied[name] = brain

        def apply() -> None:
            with ThreadPoolExecutor(_AT_ONCE) as pool:
                list(pool.map(replace, changed))

        changed = [brain for brain in workload.containers(workload.brains) if self._applied.get(brain["name"]) != brain]
        return apply
