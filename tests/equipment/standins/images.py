"""Build the stand-in images. `python -m tests.equipment.standins.images` does so and prints their tags as JSON."""

import argparse
import contextlib
import fcntl
import hashlib
import json
import os
import sys
import tempfile
import uuid
from pathlib import Path
from typing import NamedTuple

import docker

from . import rootfs

_HERE = Path(__file__).parent
_NOT_SHIPPED = {"images.py", "rootfs.py", "tailscale.py"}
_DIRECTORIES = ("/app/data", "/app/config/pricing", "/shared/recoveries", "/opt/prompts", "/data")
_PORTS = {"brain": "8000", "memory": "9103", "robot": "9210 9220"}


class Images(NamedTuple):
    base: str
    brain: str
    memory: str
    robot: str


def build(client):
    """The images for today's sources, built where missing. Tags name the content, so no build moves a tag in use."""
    sources = sorted(path for path in _HERE.glob("*.py") if path.name not in _NOT_SHIPPED)
    base_version = _digest(f"{sys.version} {rootfs.INTERPRETER}", [Path(rootfs.__file__)])
    version = _digest(base_version, [Path(__file__), *sources])
    images = Images(f"binabik-standin-base:{base_version}", *(f"binabik-standin-{name}:{version}" for name in _PORTS))
    with _build_lock():
        if not client.api.images(images.base):
            changes = ["ENV PATH=/usr/local/bin:/usr/bin:/bin", "ENV LANG=C.UTF-8", 'CMD ["sh"]']
            client.api.import_image_from_data(rootfs.root_file_system(), *images.base.split(":"), changes=changes)
        for name, ports in _PORTS.items():
            if not client.api.images(tag := getattr(images, name)):
                entrypoint = json.dumps(["python3", "-S", "-m", f"standins.{name}"])
                changes = ["WORKDIR /app", f"EXPOSE {ports}", f"ENTRYPOINT {entrypoint}", "CMD []"]
                _derive(client, images.base, tag, changes, files=_programs(sources))
    return images


def variant(client, image, env=None, labels=None, tag=None):
    """A new image that differs from `image` in its variables and labels. The caller removes it."""
    unique = uuid.uuid4().hex[:12]
    tag = tag or f"binabik-standin-variant:{unique}"
    settings = {name: str(value) for name, value in {**(env or {}), "STANDIN_BUILD": unique}.items()}
    _derive(client, image, tag, [], environment=settings, labels=labels)
    return tag


def _derive(client, parent, tag, changes, files=None, **config):
    container = client.api.create_container(parent, use_config_proxy=False, **config)
    try:
        if files:
            client.api.put_archive(container, "/", files)
        client.api.commit(container, *docker.utils.parse_repository_tag(tag), changes="\n".join(changes) or None)
    finally:
        client.api.remove_container(container)


def _programs(sources):
    archive = rootfs.Archive()
    for directory in _DIRECTORIES:
        archive.directory(directory)
    for source in sources:
        archive.add(f"/app/standins/{source.name}c", rootfs.bytecode(source, source.name))
    return archive.finish()


def _digest(text, paths):
    return hashlib.sha256(b"\0".join([text.encode(), *(path.read_bytes() for path in paths)])).hexdigest()[:12]


@contextlib.contextmanager
def _build_lock():
    path = Path(tempfile.gettempdir(), "binabik-standin-images.lock")
    # Linux refuses O_CREAT on another user's file in /tmp, even for reading.
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL))
        path.chmod(0o644)
    with path.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def main():
    parser = argparse.ArgumentParser(description="Build the stand-in images, and print their tags as JSON.")
    parser.add_argument(
        "--variant",
        nargs="+",
        metavar=("TAG", "NAME=VALUE"),
        action="append",
        default=[],
        help="also build the brain image under TAG, with these variables",
    )
    arguments = parser.parse_args()
    client = docker.from_env(timeout=300)
    images = build(client)
    for tag, *settings in arguments.variant:
        variant(client, images.brain, dict(setting.split("=", 1) for setting in settings), tag=tag)
    print(json.dumps(images._asdict()))


if __name__ == "__main__":
    main()
