"""Modules run from a zip file, where Python would compile everything twice."""

import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

from ansible_collections.binabik.brain.plugins.plugin_utils.brainctl.bundle import sources

_IMPORT = """
import sys
sys.path.insert(0, sys.argv[1])
sys.addaudithook(lambda event, args: print(args[1]) if event == "compile" else None)
from packed.plugins.module_utils._ansible import boot
from packed.plugins.module_utils._plan import planner
"""


def test_each_file_of_the_engine_is_compiled_once(tmp_path):
    with zipfile.ZipFile(payload := tmp_path / "payload.zip", "w") as archive:
        packages = {str(folder / "__init__.py") for name in sources() for folder in Path(name).parents}
        for name, text in {**dict.fromkeys(packages, ""), **sources()}.items():
            archive.writestr(f"packed/{name}", text)
    compiled = subprocess.check_output([sys.executable, "-c", _IMPORT, payload], text=True).splitlines()
    counts = Counter(name for name in compiled if "/_plan/" in name and not name.endswith("__init__.py"))
    assert len(counts) > 5 and set(counts.values()) == {1}
