"""Build the stand-in images of the companions, as an archive that `docker load` takes.

`python -m tests.equipment.companions.images` loads them here. With `--lab SCENARIO`, it loads them into that
scenario's hosts, under the tag `lab`.
"""

import argparse
import hashlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import docker

from tests.equipment.companions import parts
from tests.equipment.companions.programs import migrations
from tests.equipment.standins import rootfs

HERE = Path(__file__).parent
_SHARED_PROGRAMS = [HERE.parent / "standins" / f"{name}.py" for name in ("__init__", "wire", "lifecycle")]
_PROGRAMS = sorted((HERE / "programs").glob("*.py"))
_ENVIRONMENT = {
    "PATH": f"/usr/local/bin:/usr/bin:/bin:{parts.CONDA}/bin",
    "PYTHONPATH": f"/opt/programs:{parts.SITE}:{parts.SITE}.zip",
    "LANG": "C",
}
# By path in the image, the function that it calls.
_COMMANDS = {
    "/usr/local/bin/docker-entrypoint": "programs.postgres:main",
    "/usr/local/bin/alembic": "alembic.config:main",
    "/usr/local/bin/brain-credentials": "programs.v42:credentials",
    "/usr/local/bin/brain-v42-graph-bootstrap": "programs.v42:graph_bootstrap",
    "/usr/local/bin/brain-v42-migrate": "programs.v42:migrate",
    "/opt/programs/brain_v42/scripts/rebuild_graph_projection.py": "programs.v42:job",
    **{
        f"/opt/programs/brain_v42/maintenance/{name}.py": "programs.v42:job"
        for name in ("session_sweep", "claim_verify", "embedding_backfill")
    },
    "/opt/programs/brain_v42/mcp/server.py": "programs.v42:server",
    "/opt/programs/brain_v42/metrics.py": "programs.v42:metrics",
    "/app/brain_tick.py": "programs.kernel:tick",
    "/app/embed_arcs.py": "programs.kernel:embed",
    "/app/embed_raw.py": "programs.kernel:embed",
    "/app/amygdala.py": "programs.kernel:amygdala",
    "/app/neo4j": "programs.v42:neo4j",
    **{f"/app/{name}": f"programs.kernel:{name}" for name in ("api", "mcp", "embeddings", "keeper")},
}
_CRASHES = {"STANDIN_PRINT_ENV": "1", "STANDIN_CRASH_AT_START": "1"}
_SCHEMAS = {
    "1": {name: migrations.STEPS[name] for name in ("001", "024", "064")},
    "2": migrations.STEPS,
    "unready": {**migrations.STEPS, "066": []},
    "stumbles": {**migrations.STEPS, "066": migrations.STUMBLES},
    "crashes": {**migrations.STEPS, "066": migrations.DELETES},
}


def _v42(name, **env):
    command = ["python", "-m", "brain_v42.mcp.server"]
    env["STANDIN_HEAD"] = max(_SCHEMAS[name])
    return {"User": "1000", "WorkingDir": f"/app/{name}", "Cmd": command, "Env": env}


_IMAGES = {
    "postgres": {"Entrypoint": ["docker-entrypoint"], "Cmd": ["postgres"], "StopSignal": "SIGINT"},
    "redis": {"Cmd": ["redis-server", "--protected-mode", "no"], "WorkingDir": "/data"},
    **{f"v42-{name}": _v42(name) for name in ("1", "2", "stumbles")},
    "v42-unready": _v42("unready", STANDIN_UNREADY="1"),
    "v42-crashes": _v42("crashes", **_CRASHES),
    **{name: {"Cmd": [f"/app/{name}"]} for name in ("neo4j", "mcp", "embeddings", "keeper")},
    **{f"api-{version}": {"Cmd": ["/app/api"], "Env": {"STANDIN_VERSION": version}} for version in "12"},
    "api-wrecks": {"Cmd": ["/app/api"], "Env": {"STANDIN_WRECK": "1", **_CRASHES}},
    "api-open": {"Cmd": ["/app/api"], "Env": {"STANDIN_OPEN": "1"}},
    **{f"ops-{version}": {"Entrypoint": ["python3"], "Env": {"STANDIN_VERSION": version}} for version in "12"},
    "ops-broken": {"Entrypoint": ["python3"], "Env": {"STANDIN_BROKEN": "1"}},
}


def program(target):
    module, _, function = target.partition(":")
    return f"#!/usr/local/bin/python3\nimport {module}\n{module}.{function}()\n".encode()


def _programs_layer():
    archive = rootfs.Archive()
    for source in [*_SHARED_PROGRAMS, *_PROGRAMS]:
        archive.add(f"/opt/programs/{source.parent.name}/{source.name}c", rootfs.bytecode(source, source.name))
    for path, target in _COMMANDS.items():
        archive.add(path, program(target))
    archive.add("/etc/passwd", b"root:x:0:0::/root:/bin/sh\npostgres:x:999:999::/tmp:/bin/sh\n", mode=0o644)
    for name, steps in _SCHEMAS.items():
        archive.add(f"/app/{name}/alembic.ini", b"[alembic]\nscript_location = %(here)s\n")
        archive.add(f"/app/{name}/env.py", program("programs.migrations:run"))
        for before, (revision, statements) in zip([None, *steps], steps.items(), strict=False):
            text = (
                f'"""Step {revision}"""\nfrom alembic import op\nrevision, down_revision = {revision!r}, {before!r}\n'
                f"def upgrade():\n    for statement in {statements!r}:\n        op.execute(statement)\n"
            )
            archive.add(f"/app/{name}/versions/{revision}.py", text.encode())
    return archive.finish()


def _version(*sources):
    facts = f"{sys.version} {rootfs.INTERPRETER} {parts.CACHE}".encode()
    return hashlib.sha256(b"\0".join([facts, *(Path(source).read_bytes() for source in sources)])).hexdigest()[:12]


def _cached(module, make):
    path = parts.CACHE / f"layer-{_version(module.__file__)}.tar"
    if not path.exists():
        path.with_suffix(".partial").write_bytes(make())
        path.with_suffix(".partial").replace(path)
    return path.read_bytes()


def archive_of(tag):
    with parts.lock():
        layers = [_cached(rootfs, rootfs.root_file_system), _cached(parts, parts.layer), _programs_layer()]
    files = {f"{hashlib.sha256(layer).hexdigest()}.tar": layer for layer in layers}
    names, manifest = list(files), []
    system = {"type": "layers", "diff_ids": [f"sha256:{name.removesuffix('.tar')}" for name in names]}
    architecture = docker.from_env().version()["Arch"]
    for name, config in _IMAGES.items():
        env = [f"{key}={value}" for key, value in {**_ENVIRONMENT, **config.get("Env", {})}.items()]
        image = {"architecture": architecture, "os": "linux", "config": {**config, "Env": env}, "rootfs": system}
        files[f"{name}.json"] = json.dumps(image).encode()
        manifest.append({"Config": f"{name}.json", "RepoTags": [f"binabik-standin-{name}:{tag}"], "Layers": names})
    archive = rootfs.Archive()
    for name, content in {**files, "manifest.json": json.dumps(manifest).encode()}.items():
        archive.add(name, content, mode=0o644)
    return archive.finish()


def build(client):
    """The tag of each image by name, loaded where missing. Tags name the content, so none that is in use moves."""
    version = _version(__file__, rootfs.__file__, parts.__file__, *_SHARED_PROGRAMS, *_PROGRAMS)
    tags = {name: f"binabik-standin-{name}:{version}" for name in _IMAGES}
    present = {tag for image in client.api.images(f"binabik-standin-*:{version}") for tag in image["RepoTags"]}
    if not present >= set(tags.values()):
        client.images.load(archive_of(version))
    return tags


def supply_lab(scenario, hosts):
    archive, config = archive_of("lab"), HERE.parents[2] / ".cache" / "lab" / scenario / "ssh_config"

    def load(host):
        subprocess.run(["ssh", "-F", config, host, "docker load --quiet"], input=archive, check=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(load, hosts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lab", nargs="+", metavar=("SCENARIO", "HOST"))
    if lab := parser.parse_args().lab:
        supply_lab(lab[0], lab[1:])
    else:
        print(json.dumps(build(docker.from_env(timeout=300))))
