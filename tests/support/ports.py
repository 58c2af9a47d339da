"""Ranges of ports that no other test on this machine uses at the same time."""

import contextlib
import random
import socket

_BLOCK = 32
# Below the ports that the kernel hands to outgoing connections, and far from those of real brains.
_FIRST, _LAST = 20000, 32000


@contextlib.contextmanager
def private_ports(count=_BLOCK):
    starts = list(range(_FIRST, _LAST - count, _BLOCK))
    for start in random.SystemRandom().sample(starts, len(starts)):
        ports = range(start, start + count)
        with contextlib.ExitStack() as claims:
            try:
                for block in ports[::_BLOCK]:
                    # An abstract socket's name is a lock that needs no file and dies with its process.
                    claims.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0binabik-test-ports-{block}")
                for port in ports:
                    with socket.socket() as trial:
                        trial.bind(("", port))
            except OSError:
                continue
            yield ports
            return
    raise RuntimeError(f"no {count} free ports between {_FIRST} and {_LAST}")
