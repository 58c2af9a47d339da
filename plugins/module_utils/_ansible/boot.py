"""Import this first in a module that loads the engine, which it makes load sooner from Ansible's zip file."""

from __future__ import annotations

import atexit
import gc
import sys
from functools import cache
from zipimport import zipimporter


class _CompileOnce(zipimporter):
    """zipimport compiles each file twice, the first time only to learn its name."""

    get_code = cache(zipimporter.get_code)

    def get_filename(self, fullname: str) -> str:
        return self.get_code(fullname).co_filename


if isinstance(__spec__.loader, zipimporter):
    sys.path_hooks.insert(0, _CompileOnce)
    # Loading makes no garbage, and neither collecting it meanwhile nor at the exit would free anything.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
