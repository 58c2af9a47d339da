"""Calls to the Docker engine. Every failure is raised as a `BrainError` with secrets removed."""

from __future__ import annotations

import json
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._base.clock import epoch
from .._base.errors import BrainError
from .._base.redact import Redactor
from .spec import CUSTOMER_BRIDGE, CUSTOMER_NETWORK, Binding, Container, Image, mounts_in

_KILLED = 137
_DAEMON_SETTINGS, _PID_FILE, _PROCESSES = Path("/etc/docker/daemon.json"), Path("/run/docker.pid"), Path("/proc")
_BRIDGE_OPTION = "com.docker.network.bridge."
_MTU_OPTION = "com.docker.network.driver.mtu"
_ACTIVE = ("running", "paused", "restarting")


class EngineError(BrainError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Gone(EngineError):
    """The container or image does not exist."""


@dataclass(frozen=True)
class Listed:
    """Any container on the engine, ours or not."""

    id: str
    name: str
    labels: Mapping[str, str]
    state: str
    # As `docker ps` puts it: "Up 2 hours".
    status: str
    reads: frozenset[str]
    writes_to: frozenset[str]
    ports: tuple[Binding, ...]

    @property
    def active(self) -> bool:
        return self.state in _ACTIVE


def _anonymous_if_no_helper(api: Any, reference: str) -> dict[str, str] | None:
    """An empty login where the configured credential helper is missing or fails, as `docker pull` has it."""
    from docker import auth, errors
    from docker.credentials import StoreError

    try:
        auth.get_config_header(api, auth.resolve_repository_name(reference.partition("@")[0])[0])
    except (StoreError, errors.DockerException):
        return {}
    return None


def _configured_host_gateway() -> str:
    """The local daemon's `host-gateway-ip`. The API does not report it, so it is read where dockerd reads it."""
    if os.environ.get("DOCKER_HOST", "unix:///run/docker.sock").replace("/var/", "/") != "unix:///run/docker.sock":
        return ""
    arguments, settings = "", {}
    with suppress(OSError):
        arguments = (_PROCESSES / _PID_FILE.read_text().strip() / "cmdline").read_text()
    named = re.search(r"\0--config-file[=\0]([^\0]+)", arguments)
    with suppress(OSError, ValueError):
        settings = json.loads(Path(named[1] if named else _DAEMON_SETTINGS).read_bytes())
    addresses = [
        *re.findall(r"\0--host-gateway-ip[=\0]([^\0]+)", arguments),
        settings.get("host-gateway-ip") or "",
        *(settings.get("host-gateway-ips") or ()),
    ]
    return next((address for address in addresses if "." in address), "")


class Engine:
    def __init__(self, redactor: Redactor) -> None:
        self.redactor = redactor
        self._local = threading.local()
        self._version = "auto"
        self._network_lock = threading.Lock()

    @contextmanager
    def api(self, attempt: str) -> Iterator[Any]:
        """The SDK's low-level client for this thread. `attempt` completes "cannot ..." in an error."""
        from docker import errors

        try:
            yield self._client()
        except errors.APIError as error:
            message = f"cannot {attempt}: {self.redactor.scrub(str(error.explanation or error))}"
            raise (Gone if error.status_code == 404 else EngineError)(message, error.status_code) from None
        except (errors.DockerException, OSError) as error:
            raise EngineError(f"cannot {attempt}: no answer from Docker: {self.redactor.scrub(str(error))}") from None

    def _client(self) -> Any:
        if not hasattr(self._local, "client"):
            from docker import APIClient
            from docker.utils import kwargs_from_env

            client = APIClient(version=self._version, timeout=120, **kwargs_from_env())
            # requests would look for a proxy and a .netrc on every call, and neither applies to a socket.
            client.trust_env = False
            self._local.client, self._version = client, client.api_version
        return self._local.client

    def connect(self) -> None:
        with self.api("connect"):
            pass

    def listing(self, *, only_active: bool = False, **filters: str | list[str]) -> list[Listed]:
        with self.api("list containers") as api:
            rows = api.containers(all=not only_active, filters=filters)
        return [
            Listed(
                id=row["Id"],
                name=min(row["Names"] or [""], key=lambda name: name.count("/")).lstrip("/"),
                labels=row.get("Labels") or {},
                state=row["State"],
                status=row.get("Status", ""),
                reads=frozenset(mount.source for mount in mounts_in(row)),
                writes_to=frozenset(mount.source for mount in mounts_in(row) if not mount.read_only),
                ports=tuple(
                    Binding(port.get("IP", ""), port["PublicPort"])
                    for port in row.get("Ports") or ()
                    # After a crash, an engine goes on listing the ports of the containers that it has stopped.
                    if port.get("PublicPort") and port.get("Type") == "tcp" and row["State"] in _ACTIVE
                ),
            )
            for row in rows
        ]

    def inspect(self, container: str) -> Container | None:
        with suppress(Gone), self.api("inspect a container") as api:
            return Container.from_inspect(api.inspect_container(container))
        return None

    def image(self, reference: str) -> Image | None:
        with suppress(Gone), self.api(f"inspect image {reference}") as api:
            return Image.from_inspect(api.inspect_image(reference))
        return None

    def bridge_gateway(self) -> str:
        """The address that `host-gateway` stands for."""
        import ipaddress

        if configured := _configured_host_gateway():
            return configured
        with self.api("inspect the default bridge") as api:
            pools = api.inspect_network("bridge")["IPAM"]["Config"] or []
        for pool in pools:
            if "." in pool.get("Subnet", ""):
                # An engine leaves the gateway out until its first restart; it is the subnet's first address.
                gateway = pool.get("Gateway") or ipaddress.ip_network(pool["Subnet"], strict=False)[1]
                # Some write it with its prefix length.
                return str(ipaddress.ip_interface(gateway).ip)
        raise EngineError("Docker's default bridge has no IPv4 address, and brains need it to reach memory")

    def network(self, name: str) -> dict[str, Any] | None:
        with suppress(Gone), self.api(f"inspect the network {name}") as api:
            return dict(api.inspect_network(name))
        return None

    def _require_customer_network(self) -> None:
        """Create it if it is missing. All prefixes share it, since its containers cannot reach each other anyway."""
        with self._network_lock:
            if (network := self.network(CUSTOMER_NETWORK)) is None:
                # A network of our own does not inherit the engine's MTU.
                mtu = ((self.network("bridge") or {}).get("Options") or {}).get(_MTU_OPTION)
                options = {f"{_BRIDGE_OPTION}enable_icc": "false", f"{_BRIDGE_OPTION}name": CUSTOMER_BRIDGE}
                options.update({_MTU_OPTION: mtu} if mtu else {})
                try:
                    with self.api(f"create the network {CUSTOMER_NETWORK}") as api:
                        api.create_network(CUSTOMER_NETWORK, "bridge", options, check_duplicate=True)
                except EngineError:
                    if self.network(CUSTOMER_NETWORK) is None:  # Otherwise a run for another prefix came first.
                        raise
            elif (network.get("Options") or {}).get(f"{_BRIDGE_OPTION}enable_icc") != "false":
                raise EngineError(
                    f"the network {CUSTOMER_NETWORK} lets its containers reach each other; "
                    f"remove it with `docker network rm {CUSTOMER_NETWORK}`, and run again"
                )

    def pull(self, reference: str) -> None:
        with self.api(f"pull {reference}") as api:
            self._await_transfer(
                f"pull {reference}",
                api.pull(reference, stream=True, decode=True, auth_config=_anonymous_if_no_helper(api, reference)),
            )

    def push(self, repository: str, tag: str) -> None:
        reference = f"{repository}:{tag}"
        with self.api(f"push {reference}") as api:
            # An empty login, which a real one replaces. Without any the SDK sends no header, and 28.3.3 refuses that.
            api.headers["X-Registry-Auth"] = "e30="
            self._await_transfer(f"push {reference}", api.push(repository, tag, stream=True, decode=True))

    def _await_transfer(self, attempt: str, progress: Iterable[Mapping[str, Any]]) -> None:
        """A transfer fails inside a reply whose status was 200. Since API 1.48, `error` may be left out."""
        for event in progress:
            if failure := event.get("errorDetail") or event.get("error"):
                reason = failure if isinstance(failure, str) else failure.get("message") or str(failure)
                raise EngineError(f"cannot {attempt}: {self.redactor.scrub(reason)}")

    def create(self, name: str | None, request: Mapping[str, Any]) -> str:
        if request.get("HostConfig", {}).get("NetworkMode") == CUSTOMER_NETWORK:
            self._require_customer_network()
        with self.api(f"create {name or 'a container'}") as api:
            return str(api.create_container_from_config(request, name)["Id"])

    def start(self, container: str) -> None:
        with self.api("start the container") as api:
            api.start(container)

    def stop(self, container: str, at_least: int) -> bool:
        """Stop it, with its own timeout if that is longer, and wait for its exit. True if it had to be killed."""
        if (before := self.inspect(container)) is None or before.status in ("created", "exited", "dead"):
            return False
        timeout = max(at_least, before.spec.stop_timeout or 0)
        began = time.monotonic()
        with self.api(f"stop {before.name}") as api:
            api.stop(container, timeout=timeout)
        took = time.monotonic() - began
        # An old engine answers the stop a moment before it records the exit.
        while (after := self.inspect(container)) and after.status in _ACTIVE:
            if time.monotonic() - began > took + 30:
                raise EngineError(f"{before.name} is still {after.status} after a stop")
            time.sleep(0.05)
        return after is not None and after.exit_code == _KILLED and took >= timeout

    def remove(self, container: str, *, force: bool = False) -> None:
        """Remove a stopped container. `force` kills, so it is for helpers alone, and takes their volumes too."""
        with suppress(Gone), self.api("remove a container") as api:
            api.remove_container(container, force=force, v=force)

    def rename(self, container: str, name: str) -> None:
        with self.api(f"name a container {name}") as api:
            api.rename(container, name)

    def set_restart_policy(self, container: str, policy: str) -> None:
        # An update that meets a looping container's exit is refused until the engine has recorded that exit.
        for attempts_left in reversed(range(50)):
            try:
                with self.api("set a restart policy") as api:
                    api.update_container(container, restart_policy={"Name": policy})
                return
            except EngineError as error:
                if error.status != 500 or not attempts_left:
                    raise
                time.sleep(0.1)

    def logs(self, container: Container, *, tail: int | str = "all", this_start: bool = True) -> list[str]:
        """Scrubbed log lines. Docker keeps those of earlier starts, which `this_start` leaves out."""
        with self.api(f"read the log of {container.name}") as api:
            since = epoch(container.started_at) if this_start and container.has_run else None
            # The SDK before 6.0 takes whole seconds only, so the lines are cut by their own time stamps.
            output = api.logs(container.id, tail=tail, timestamps=True, since=since and int(since))
        stamped = (line.partition(" ") for line in output.decode(errors="replace").split("\n"))
        lines = (text.rstrip("\r") for stamp, _, text in stamped if stamp and (not since or epoch(stamp) >= since))
        return self.redactor.scrub("\n".join(lines)).splitlines()
