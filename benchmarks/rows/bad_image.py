"""How many requests fail while `site` tries an image that cannot start."""

from concurrent.futures import ThreadPoolExecutor, wait

from ..harness import Bench
from ..outage import answers
from ..peers.tool import playbook
from ..workload import Workload

_SIZE, _POLL = 6, 0.05


def run(bench: Bench) -> None:
    with bench.sandbox(_SIZE) as host, ThreadPoolExecutor(1) as pool:
        workload = Workload(host, _SIZE)
        playbook(workload, "site")()
        workload.image = host.variant(crash_after_store=1)
        deploy = pool.submit(playbook(workload, "site"))
        replies: list[bool] = []
        while wait([deploy], timeout=_POLL).not_done:
            replies += [answers(brain.port) for brain in workload.brains]
        if not deploy.exception():
            raise RuntimeError("site accepted an image that cannot start")
    bench.target(f"failed requests while an image cannot start ({_SIZE})", replies.count(False), 0)
