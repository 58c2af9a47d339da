"""Build the brain image from the checkouts as they are. It reports each one's commit, and restarts nothing.

Sources that have not changed give the same image. `brainctl update` also pulls, and moves brains to the new image.
"""

from __future__ import annotations

import argparse

from ....module_utils._operations.images.build import build as build_images
from ..changes import show
from ..invocation import Invocation
from ..parsers import add_change_options, add_rebuild


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_rebuild(parser)
    add_change_options(parser)


def run(call: Invocation) -> int:
    return build(call, "brain")


def build(call: Invocation, target: str) -> int:
    with call.session() as session:
        report = build_images(session, targets=(target,), force=call.args.rebuild)
    return show(call, report)
