"""The images of lab hosts, made from Debian's packages and kept under tags that name their recipe."""

import fcntl
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
OLDEST_SUITE = "bookworm"
INSTALLED = "openssh-server,passwd,sudo,systemd,dbus,mount,docker-registry"
NEEDED = "python3 python3-docker python3-yaml python3-dotenv docker.io ca-certificates git"
# In the repository of a host of the oldest suite, for tests that install them.
OPTIONAL = "ufw restic python3-prometheus-client prometheus-node-exporter prometheus"
_SCRIPTS = ("init", "customize")


def host_image(client, kind, suite=OLDEST_SUITE):
    """A "bare" host has neither Python nor Docker. A "prepared" one has both, and its user is in the docker group."""
    suite = os.environ.get("LAB_SUITE") or suite
    recipe = b"".join(path.read_bytes() for path in (Path(__file__), *(HERE / name for name in _SCRIPTS)))
    tag = f"binabik-lab-{kind}:{suite}-{hashlib.sha256(recipe).hexdigest()[:12]}"
    bare = None if kind == "bare" else host_image(client, "bare", suite)
    # pytest and molecule may both want an image at once, and one build will do.
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not client.api.images(tag):
            if bare:
                _build_prepared(client, bare, suite, *tag.split(":"))
            else:
                _build_bare(client, suite, *tag.split(":"))
    return tag


def _needed(suite):
    return NEEDED if suite == OLDEST_SUITE else f"{NEEDED} docker-cli docker-buildx"


def _build_bare(client, suite, repository, version):
    offered = f"{_needed(suite)} acl apparmor {OPTIONAL if suite == OLDEST_SUITE else 'restic'}"
    command = [
        "mmdebstrap",
        "--variant=apt",
        f"--include={INSTALLED}",
        # A mirror or cache may serve an index that is past its date. Its signature is still checked.
        '--aptopt=Acquire::Check-Valid-Until "false"',
        '--aptopt=Acquire::Check-Date "false"',
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale")),
        f"--customize-hook=copy-in {' '.join(_SCRIPTS)} /usr/local/sbin",
        f'--customize-hook=chroot "$1" /usr/local/sbin/customize {offered}',
        suite,
        "-",
    ]
    # Without sudo, mmdebstrap uses a user namespace, which some systems forbid.
    if os.geteuid() and subprocess.run("sudo -n true", shell=True, capture_output=True, check=False).returncode == 0:
        command.insert(0, "sudo")
    with tempfile.NamedTemporaryFile() as tree:
        subprocess.run(command, cwd=HERE, stdout=tree, check=True)
        client.api.import_image_from_file(tree.name, repository, version, changes=['CMD ["/usr/local/sbin/init"]'])


def _build_prepared(client, bare, suite, repository, version):
    script = f"""
        apt-get update -qq
        apt-get install -qq --yes --install-recommends {_needed(suite)}
        gpasswd --add ops docker
    """
    container = client.containers.create(
        bare,
        ["sh", "-ec", script],
        environment={"DEBIAN_FRONTEND": "noninteractive"},
        network_mode="none",
    )
    try:
        container.start()
        if container.wait()["StatusCode"]:
            raise RuntimeError(f"could not prepare the host image:\n{container.logs().decode()}")
        container.commit(repository, version, changes='CMD ["/usr/local/sbin/init"]')
    finally:
        container.remove(force=True)
