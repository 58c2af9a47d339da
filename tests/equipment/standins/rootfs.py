"""A small root file system made of this machine's own Python and shell tools, so that no registry is needed."""

import importlib.util
import io
import marshal
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import warnings
import zipfile
from pathlib import Path, PurePosixPath

import yaml

INTERPRETER = Path(sys.executable).resolve()
_TOOLS = """
    sh basename cat chgrp chmod chown cmp cp cut date dd df dirname du echo env false find grep gzip head id install ln
    ls mkdir mktemp mv printf readlink realpath rm rmdir sed sha256sum sleep sort stat sync tail tar tee test timeout
    touch tr true truncate uname wc xargs
"""
_UNWANTED = re.compile(
    r"tests?|idlelib|_?tkinter.*|turtle.*|lib2to3|ensurepip|distutils|pydoc.*|unittest|venv|_?curses.*|readline\..*"
    r"|(site|dist)-packages|config-.*|sitecustomize\.py|_test.*|_?g?dbm.*|nis\..*|_codecs_.*"
)
_TEXT_FILES = {
    "/etc/passwd": "root:x:0:0:root:/root:/bin/sh\n",
    "/etc/group": "root:x:0:\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


class Archive:
    """A tar file in memory, owned by root and readable by all."""

    def __init__(self):
        self._buffer = io.BytesIO()
        self._tar = tarfile.TarFile(fileobj=self._buffer, mode="w")
        self._names = {"."}

    def add(self, path, content=b"", *, kind=tarfile.REGTYPE, mode=0o755, target=""):
        name = PurePosixPath(os.path.normpath(path).lstrip("/") or ".")
        if str(name) not in self._names:
            self._names.add(str(name))
            self.directory(name.parent)
            entry = tarfile.TarInfo(str(name))
            entry.type, entry.mode, entry.size, entry.linkname = kind, mode, len(content), target
            self._tar.addfile(entry, io.BytesIO(content))

    def directory(self, path, mode=0o755):
        self.add(path, kind=tarfile.DIRTYPE, mode=mode)

    def finish(self):
        self._tar.close()
        return self._buffer.getvalue()


def bytecode(source, name):
    """A .pyc file that stands without its source."""
    with warnings.catch_warnings(action="ignore"):
        code = compile(source.read_bytes(), name, "exec", dont_inherit=True)
    return importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(code)


def root_file_system():
    # Python and the libraries keep their paths, so that whatever run paths they were linked with still hold.
    stdlib = Path(os.__file__).parent
    extensions = [
        path
        for directory in sys.path
        if directory.endswith("lib-dynload")
        for path in sorted(Path(directory).glob("*.so"))
        if not _UNWANTED.fullmatch(path.name)
    ]
    tools = {name: Path(shutil.which(name, path=os.defpath)) for name in _TOOLS.split()}
    libraries = _libraries([INTERPRETER, *extensions, *tools.values()])
    archive = Archive()
    archive.directory("/tmp", 0o1777)
    archive.add("/bin", kind=tarfile.SYMTYPE, target="usr/bin")
    for path in [INTERPRETER, stdlib / "os.py", *extensions, *libraries, *Path("/etc").glob("ld.so.cache")]:
        archive.add(path, path.read_bytes())
    for name, path in tools.items():
        archive.add(f"/usr/bin/{name}", path.read_bytes())
    for name in ("python", "python3"):
        archive.add(f"/usr/local/bin/{name}", kind=tarfile.SYMTYPE, target=str(INTERPRETER))
    for path, text in _TEXT_FILES.items():
        archive.add(path, text.encode(), mode=0o644)
    archive.add(stdlib.parent / f"python{sysconfig.get_config_var('py_version_nodot')}.zip", _zipped(stdlib))
    return archive.finish()


def _zipped(stdlib):
    """The standard library and PyYAML as one file of bytecode: the fewest look-ups on a slow storage driver."""
    package = Path(yaml.__file__).parent
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for base, top in ((stdlib, stdlib), (package.parent, package)):
            for source in _sources(top):
                name = str(source.relative_to(base))
                bundle.writestr(zipfile.ZipInfo(f"{name}c"), bytecode(source, name))
    return buffer.getvalue()


def _sources(directory):
    for path in sorted(directory.iterdir()):
        if _UNWANTED.fullmatch(path.name):
            continue
        if path.is_dir():
            yield from _sources(path)
        elif path.suffix == ".py":
            yield path


def _libraries(programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    found = {Path(path) for path in re.findall(r"(/.+) \(0x", listing)}
    # The C library loads these by name, so ldd does not list them.
    libc = next(path for path in found if path.name.startswith("libc."))
    for pattern in ("libnss_files.so.2", "libnss_dns.so.2", "libresolv.so.2", "libgcc_s.so.1"):
        found.update(libc.parent.glob(pattern))
    return sorted(found)
