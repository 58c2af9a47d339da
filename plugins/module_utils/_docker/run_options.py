"""Find the `docker run` options of a container that no setting can express, which a recreate would drop."""

from __future__ import annotations

import json
import re

from .spec import CUSTOMER_NETWORK, PREFIX_LABEL, Container, Image

# Docker's field, and the option of `docker run` that sets it. Only the names are shown: a command may hold a secret.
_IMAGE_OVERRIDES = {
    "Entrypoint": "--entrypoint",
    "Cmd": "its own command",
    "User": "--user",
    "WorkingDir": "--workdir",
    "Healthcheck": "--health-cmd",
    "StopSignal": "--stop-signal",
}
_HOST_OPTIONS = {
    "Privileged": "--privileged",
    "Devices": "--device",
    "DeviceRequests": "--gpus",
    "DeviceCgroupRules": "--device-cgroup-rule",
    "CapAdd": "--cap-add",
    "CapDrop": "--cap-drop",
    "GroupAdd": "--group-add",
    "SecurityOpt": "--security-opt",
    "ReadonlyRootfs": "--read-only",
    "Dns": "--dns",
    "DnsSearch": "--dns-search",
    "DnsOptions": "--dns-option",
    "Links": "--link",
    "Sysctls": "--sysctl",
    "Tmpfs": "--tmpfs",
    "PidMode": "--pid",
    "UTSMode": "--uts",
    "UsernsMode": "--userns",
    "CgroupParent": "--cgroup-parent",
    "CpusetCpus": "--cpuset-cpus",
    "CpuShares": "--cpu-shares",
    "CpuQuota": "--cpu-quota",
    "MemoryReservation": "--memory-reservation",
    "PidsLimit": "--pids-limit",
    "PublishAllPorts": "--publish-all",
}
# The engine's own configuration fills these in too, so they say something only of a container that we did not make.
_ENGINE_DEFAULTS = {
    "Ulimits": ("--ulimit", None),
    "ShmSize": ("--shm-size", 64 * 2**20),
    "Runtime": ("--runtime", "runc"),
}


def extras_of(live: Container, image: Image | None) -> list[str]:
    """The options, as `docker run` spells them."""
    config, host_config = live.inspected.get("Config") or {}, live.inspected.get("HostConfig") or {}
    built_in = json.loads(image.content)[1] if image else config
    found = [option for key, option in _IMAGE_OVERRIDES.items() if config.get(key) and config[key] != built_in.get(key)]
    ours = live.spec.confinement.host_config() if PREFIX_LABEL in live.spec.labels else {}
    for key, option in _HOST_OPTIONS.items():
        # Of the options that we set ourselves, `docker update` can change only the process limit.
        set_by_us = ours and (key in ("CapDrop", "SecurityOpt", "GroupAdd") or host_config.get(key) == ours.get(key))
        if host_config.get(key) and not set_by_us:
            found.append(option)
    if host_config.get("Binds"):
        changed = _ENGINE_DEFAULTS.items()
        found += [option for key, (option, usual) in changed if (host_config.get(key) or usual) != usual]
    if host_config.get("IpcMode") not in (None, "", "private", "shareable"):
        found.append("--ipc")
    if not live.id.startswith(config.get("Hostname", "")) and "host" not in live.spec.networks:
        found.append("--hostname")
    found += [f"the network {network}" for network in live.spec.networks if network not in ("bridge", CUSTOMER_NETWORK)]
    found += [
        f"the unnamed {mount['Type']} at {mount['Destination']}"
        for mount in live.inspected.get("Mounts") or ()
        if (mount["Type"] == "tmpfs" or re.fullmatch("[0-9a-f]{64}", mount.get("Name", "")))
        and mount["Destination"] not in (built_in.get("Volumes") or ())
    ]
    return found
