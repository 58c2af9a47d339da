"""`site`, `audit` and `rotate` on a host whose brains each have an identity on the Google emulator."""

from typing import Any

from tests.support.relay import relay
from tests.support.sandbox import Sandbox

from ..harness import JUDGED_SIZE, Bench, seconds
from ..peers.tool import playbook
from ..workload import Workload


class _WithIdentities(Workload):
    def __init__(self, host: Sandbox, size: int, identity: dict[str, str]) -> None:
        super().__init__(host, size)
        self._identity = identity

    def settings(self) -> dict[str, Any]:
        plain = super().settings()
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
    # gRPC's threads would be a cost to the other rows.
    from tests.emulators.google.fixtures import identity_settings
    from tests.emulators.google.server import google_emulator

    size = min(max(bench.options.sizes), JUDGED_SIZE)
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
    bench.figure("identities: nothing to do", size, "site", own)
    bench.figure("identities: nothing to do", size, "site with a token", checked)
    bench.figure("identities: nothing to do", size, "ping", floor)
    bench.figure("identities: audit", size, "audit", audit)
    bench.figure("identities: rotate all", size, "rotate", rotation)
    bench.target("nothing to do, with identities and no token: site / ping", own / floor, 2.2, 1.6, size=size)
