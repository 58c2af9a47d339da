"""Build the brain and memory images from the checkouts as they are. It reports their commits, and restarts nothing.

Sources that have not changed give the same image. `brainctl update` also pulls, and moves brains to the new image.
"""

from __future__ import annotations

import argparse

from ....module_utils._operations.images.build import build as build_images
from ....module_utils._settings.contract import MEMORY
from ....module_utils._settings.sources import BRAIN
from ..changes import show
from ..invocation import Invocation
from ..parsers import add_change_options, add_rebuild


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_rebuild(parser)
    add_change_options(parser)


def run(call: Invocation) -> int:
    return build(call, BRAIN, MEMORY)


def build(call: Invocation, *targets: str) -> int:
    with call.session() as session:
        report = build_images(session, targets=targets, force=call.args.rebuild)
    return show(call, report)
