"""Build a context with the docker command, which uses BuildKit where it has buildx. The SDK never can."""

from __future__ import annotations

import json
import os
import shutil
from collections import deque
from pathlib import Path

from ..._base import process
from ..._base.errors import BrainError
from ..._deploy import retention
from ..._docker import images
from ..._docker.engine import Engine
from ..._docker.spec import Image
from ..._files.atomic import make_directory, write_file
from ..._files.temp_files import build_context, build_note
from ..._session.session import Session
from .context import Context

_MAX_SILENCE = 3600
_LOG_LINES = 25
_LABELLED = ".binabik.Dockerfile"
_PLUGIN_PARENTS = ("/usr/local/lib/docker", "/usr/local/libexec/docker", "/usr/lib/docker", "/usr/libexec/docker")


def build_image(session: Session, reference: str, context: Context, *, cache: bool) -> Image:
    """Build an image and give it only a `binabik-kept` tag, so that no brain gets it before `reference` is moved."""
    engine, prefix = session.engine, session.host.prefix
    staging, temporary = build_context(session.layout), f"{images.KEPT}:{prefix}.new"
    labels = {
        images.CONTEXT_LABEL: context.digest,
        **{images.SOURCE_LABEL + name: at for name, at in context.commits.items()},
    }
    command = ["docker", "build", "--force-rm", f"--tag={temporary}", *([] if cache else ["--no-cache"])]
    is_legacy = _uses_legacy_builder(engine)
    if is_legacy:
        # It marks the containers that an engine's crash would leave. BuildKit has none, and would key its cache on it.
        command += [f"--add-host={retention.build_container_mark(prefix)}", f"--file={staging / _LABELLED}"]
    else:
        command += [f"--file={staging / context.dockerfile}", *(f"--label={key}={at}" for key, at in labels.items())]
    log: deque[str] = deque(maxlen=_LOG_LINES)

    def on_line(line: str) -> None:
        log.append(session.redactor.scrub(line))
        session.request.progress("", log[-1])

    retention.remove_build_containers(session)
    write_file(build_note(session.layout), "", session.layout.account)
    make_directory(staging.parent, session.layout.account)
    shutil.rmtree(staging, ignore_errors=True)
    try:
        context.stage(staging)
        if is_legacy:
            _write_labelled_dockerfile(staging, context.dockerfile, labels)
        done = process.run([*command, str(staging)], _MAX_SILENCE, session.interrupted, on_line, env=_environment())
    except (OSError, process.Silent) as error:
        raise BrainError(f"cannot build {reference}: {error}") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    if done.status or not (image := engine.image(temporary)):
        raise BrainError("\n  | ".join([f"the build of {reference} failed, and no brain was changed:", *log]))
    images.keep(engine, prefix, image.id)
    images.release(engine, temporary, image.id)
    build_note(session.layout).unlink()
    return image


def _write_labelled_dockerfile(staging: Path, dockerfile: str, labels: dict[str, str]) -> None:
    """One step for all labels. The legacy builder makes one for each --label, and each compares every file."""
    line = " ".join(["\n\nLABEL", *(f"{key}={value}" for key, value in labels.items()), "\n"])
    (staging / _LABELLED).write_bytes((staging / dockerfile).read_bytes() + line.encode())
    # For a Dockerfile outside the context, docker would add a random name here, and `COPY .` would never be cached.
    ignored = staging / ".dockerignore"
    rules = ignored.read_bytes() if ignored.exists() else b".dockerignore"
    ignored.unlink(missing_ok=True)  # It may be a hard link to the checkout's.
    ignored.write_bytes(rules + f"\n{_LABELLED}\n".encode())
    ignored.chmod(0o644)


def _uses_legacy_builder(engine: Engine) -> bool:
    """`docker build` uses BuildKit if it is asked to, or with Engine 23 or later if buildx is installed."""
    if asked := os.environ.get("DOCKER_BUILDKIT"):
        return asked.lower() in ("0", "f", "false")
    own = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    has_buildx = any(os.access(Path(each, "cli-plugins/docker-buildx"), os.X_OK) for each in (own, *_PLUGIN_PARENTS))
    with engine.api("ask for its version") as api:
        return not has_buildx or tuple(map(int, api.api_version.split("."))) < (1, 42)


def differs_only_in_source_labels(one: Image, other: Image) -> bool:
    """True when the only files that changed are ones that the Dockerfile does not copy."""

    def without_source_labels(image: Image) -> object:
        layers, config = json.loads(image.content)
        own = {
            key: value
            for key, value in image.labels.items()
            if not key.startswith((images.SOURCE_LABEL, images.CONTEXT_LABEL))
        }
        return layers, {**config, "Labels": own}

    return without_source_labels(one) == without_source_labels(other)


def _environment() -> dict[str, str]:
    # A context or builder that someone selected would put the image on another engine than the SDK's.
    inherited = {key: value for key, value in os.environ.items() if key not in ("DOCKER_CONTEXT", "BUILDX_BUILDER")}
    return {
        **inherited,
        "DOCKER_HOST": os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock",
        # An attestation gives even a cached build a new id. Older commands refuse the flag for this.
        "BUILDX_NO_DEFAULT_ATTESTATIONS": "1",
        "BUILDKIT_PROGRESS": "plain",
    }
