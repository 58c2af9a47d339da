"""The real parts of the stand-in images, installed once under .cache/ and packed as one image layer."""

import contextlib
import fcntl
import io
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.equipment.standins import rootfs

# Resolved, since PostgreSQL looks for its files under the real path that it was installed at.
CACHE = (Path(__file__).resolve().parents[3] / ".cache" / "companions").resolve()
CONDA, SITE = CACHE / "conda", "/opt/site"
_PROGRAMS = "postgres initdb pg_ctl createdb psql pg_isready pg_dump pg_restore redis-server redis-cli"
_COMPILED = ("asyncpg", "greenlet")
_MODULES = "vector plpgsql pg_stat_statements dict_snowball"
_SHARED = """
    *.sql *.bki *.sample *.txt timezonesets/* tsearch_data/* zoneinfo/UTC zoneinfo/GMT
    extension/vector* extension/plpgsql* extension/pg_stat_statements*
"""


@contextlib.contextmanager
def lock():
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _install():
    packages = ["postgresql=16", "pgvector", "redis-server"]
    if not (CONDA / "bin" / "redis-server").exists():
        shutil.rmtree(CONDA, ignore_errors=True)
        subprocess.run(["micromamba", "create", "-qy", "-p", CONDA, "-c", "conda-forge", *packages], check=True)
    shutil.rmtree(site := CACHE / "site", ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    subprocess.run([*pip, "--target", site, "alembic", "asyncpg", "sqlalchemy[asyncio]"], stdout=sys.stderr, check=True)
    return site


def layer():
    """conda's files keep their paths, since PostgreSQL has some of them compiled in."""
    site, archive = _install(), rootfs.Archive()
    # A checkout under /tmp brings that directory into this layer, where its mode wins.
    archive.directory("/tmp", 0o1777)
    programs = [CONDA / "bin" / name for name in _PROGRAMS.split()]
    modules = [CONDA / "lib" / f"{name}.so" for name in _MODULES.split()]
    shared = [path for pattern in _SHARED.split() for path in (CONDA / "share").glob(pattern)]
    extensions = sorted(path for package in _COMPILED for path in (site / package).rglob("*.so"))
    listing = subprocess.run(["ldd", *programs, *modules, *extensions], capture_output=True, text=True, check=False)
    libraries = {Path(path) for path in re.findall(r"=> (/.+) \(0x", listing.stdout)}
    for path in [*programs, *modules, *shared, *sorted(libraries)]:
        archive.add(path, path.read_bytes())
    for path in extensions:
        archive.add(f"{SITE}/{path.relative_to(site)}", path.read_bytes())
    # One file of bytecode is far quicker to import on a slow storage driver, but cannot hold compiled extensions.
    with zipfile.ZipFile(bundle := io.BytesIO(), "w") as zipped:
        for path in sorted(site.rglob("*.py")):
            name = path.relative_to(site)
            if name.parts[0] in _COMPILED:
                archive.add(f"{SITE}/{name}c", rootfs.bytecode(path, path.name))
            elif "testing" not in name.parts:
                zipped.writestr(zipfile.ZipInfo(f"{name}c"), rootfs.bytecode(path, path.name))
    archive.add(f"{SITE}.zip", bundle.getvalue())
    return archive.finish()


def agentihooks():
    """The directory of the real package. The hooks that talk to the kernel need none of its heavy dependencies."""
    with lock():
        if not (directory := CACHE / "agentihooks-2.17.0").exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
            subprocess.run(
                [*pip, "--upgrade", "--target", partial := CACHE / "partial", "agentihooks==2.17.0"], check=True
            )
            partial.rename(directory)
    return directory
