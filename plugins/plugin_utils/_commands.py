"""Keep a host's brainctl at the controller's version."""

from __future__ import annotations

from typing import Any

from ..module_utils._operations.install.install import pack
from ..module_utils._operations.install.stamp import stamp_of
from ..module_utils._settings import values
from ..module_utils._settings.fields import read_value
from ._action import HostAction
from .brainctl.bundle import sources


def bin_dir_of(action: HostAction) -> str | None:
    given = {**action.variables(["bin_dir"]), **action.arguments}.get("bin_dir")
    return given if given in (None, "") else read_value(values.absolute_path, given, "brain_bin_dir")


def install_commands(action: HostAction) -> dict[str, Any]:
    return action.call(
        "brain_commands", {**action.host.declared, "bin_dir": bin_dir_of(action), "bundle": pack(sources())}
    )


def refresh_commands(action: HostAction, result: dict[str, Any]) -> None:
    """Install them if the stamp in brain_host's result calls for it, and add that to the result."""
    found = result.pop("commands", None)
    if found is None or found == stamp_of(sources(), bin_dir_of(action)):
        return
    done = install_commands(action)
    result["warnings"] = [*result.get("warnings", ()), *done.get("warnings", ())]
    if "actions" not in done:
        result["warnings"].append(f"brainctl was not installed: {done.get('msg')}")
    if done.get("changed"):
        line = f"install {done['path']}: {'another version is there' if found else 'not set up yet'}"
        result.update(
            changed=True, actions=[*result.get("actions", ()), line], report=[line, *result.get("report", ())]
        )
        result["diff"] = {"prepared": "\n".join(result["actions"])}
