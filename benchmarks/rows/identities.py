"""`site`, `audit`, `rotate` and `provision` on a host whose brains each have an identity on the Google emulator."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tests.support.relay import relay
from tests.support.sandbox import Sandbox

from .. import harness
from ..harness import Bench, seconds
from ..peers.tool import playbook
from ..workload import Brain, Workload

# Google advises at most 100 conditional bindings in a policy.
_MOST_IDENTITIES = 100


class _WithIdentities(Workload):
    def __init__(self, host: Sandbox, size: int, identity: dict[str, str]) -> None:
        super().__init__(host, size)
        self._identity = identity

    def settings(self, brains: Sequence[Brain]) -> dict[str, Any]:
        plain = super().settings(brains)
        # A brain with an identity would otherwise get an operator key that the workload does not know.
        own = {name: {**secrets, **plain["secret_env"]} for name, secrets in plain["instance_secrets"].items()}
        instances = [{**instance, "identity": self._identity} for instance in plain["instances"]]
        return {**plain, "instances": instances, "instance_secrets": own}


def _audit(workload: Workload, token: tuple[str, ...]) -> None:
    """It has to fail, with one finding for each brain: the workload keeps a provider key in every secrets file."""
    try:
        playbook(workload, "audit", *token)()
    except RuntimeError as failure:
        if f'"findings": {len(workload.brains)},' not in str(failure):
            raise
    else:
        raise RuntimeError("audit overlooked the provider keys on the host")


def run(bench: Bench) -> None:
    for size in bench.options.sizes:
        if size <= _MOST_IDENTITIES:
            _measure(bench, size)


def _measure(bench: Bench, size: int) -> None:
    # gRPC's threads would be a cost to the other rows.
    from tests.equipment.emulators.google.fixtures import identity_settings
    from tests.equipment.emulators.google.server import google_emulator

    with google_emulator() as cloud, bench.sandbox(size) as host, relay(host.shared, cloud.rest_url):
        workload = _WithIdentities(host, size, identity_settings(cloud))
        token = ("-e", f"brain_operator_token={cloud.token}")
        bench.figure("identities: create all", size, "site", seconds(playbook(workload, "site", *token)))
        before = host.ids()
        own, floor = bench.beside_ping(playbook(workload, "site"))
        [checked] = bench.medians(playbook(workload, "site", *token))
        audit = seconds(lambda: _audit(workload, token))
        workload.verify([], before)
        rotation = seconds(playbook(workload, "rotate", "-e", "brain_rotate=identities", *token))
        workload.verify(workload.brains, before)
        commands = host.shared / "brainctl" / host.prefix / "bin"
        environ = {"BINABIK_GOOGLE_URL": cloud.url, "BINABIK_OPERATOR_TOKEN": cloud.token}
        robot = ["provision", "--robot-id", "rap-9", "--project-id", cloud.project, "--directory", host.directory]
        for who, command in {
            "brainctl provision": [commands / "brainctl", "provision", "b0"],
            "provision-identity": [commands / "provision-identity", *robot],
        }.items():
            action = partial(harness.run, command, host.directory, environ)
            bench.figure("identities: one new key", size, who, seconds(action))
    bench.figure("identities: nothing to do", size, "site", own)
    bench.figure("identities: nothing to do", size, "site with a token", checked)
    bench.figure("identities: nothing to do", size, "ping", floor)
    bench.figure("identities: audit", size, "audit", audit)
    bench.figure("identities: rotate all", size, "rotate", rotation)
    bench.target("nothing to do, with identities and no token: site / ping", own / floor, 2.2, 1.6, size=size)
