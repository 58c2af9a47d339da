"""Recreate brains with their stored settings, each once it is idle.

Each takes what changed in brain.env, its secrets file and its manifest, and stays on its image: `update` moves it to a
newer one. `memory` names the memory container. A brain that was taken down comes back as it was.
"""

from __future__ import annotations

import argparse

from ....module_utils._session.session import Session
from ....module_utils._settings.contract import MEMORY
from ..changes import Brains, Change, make_change, stored_brains
from ..invocation import Invocation, require_known
from ..parsers import add_change_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME")
    add_change_options(parser, deploys=True)


def run(call: Invocation) -> int:
    names = call.args.names

    def describe(session: Session, brains: Brains) -> Change:
        known = stored_brains(session, session.state.instances)
        require_known(names, {*known, MEMORY})
        request = {
            "restart": dict.fromkeys(names, "brainctl restart"),
            "images": {name: image for name in names if (image := _image_to_keep(session, name, known))},
            "memory": MEMORY in names or None,
        }
        return Change({**brains, **stored_brains(session, names)}, names, request)

    return make_change(call, describe)


def _image_to_keep(session: Session, name: str, known: Brains) -> str | None:
    """None where the image's name still leads to it, so that `docker ps` goes on showing that name."""
    live, record = session.engine.inspect(session.layout.container(name)), session.state.instances.get(name)
    image = live.image_id if live else record and record.image_id
    reference = session.host.memory.image if name == MEMORY else known[name].get("image") or session.host.image
    latest = session.engine.image(reference)
    return image if image and (latest is None or latest.id != image) and session.engine.image(image) else None
