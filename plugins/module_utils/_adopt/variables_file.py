"""Put a host's variables beside its inventory, on the controller, without replacing or hiding anything there."""

from __future__ import annotations

from pathlib import Path

from .._errors import BrainError

_SUFFIXES = ("", ".yml", ".yaml", ".json")


def default_path(inventory: Path, host: str, *, in_use: bool) -> Path:
    """`in_use` says that the inventory lists the host's brains, so that only a `.new` file will be written."""
    directory = inventory / "host_vars" / host
    files = (directory.with_name(host + suffix) for suffix in _SUFFIXES)
    if directory.is_dir() or not (single := next((each for each in files if each.is_file()), None)):
        return directory / "brain.yml"
    if in_use:
        return single
    # Ansible reads the directory or the file, never both.
    raise BrainError(
        f"{directory}/ would hide {single}; move that into the directory, or set brain_adopt_file. Nothing was changed."
    )


def write_variables(path: Path, text: str, *, aside: bool, check: bool) -> tuple[Path, bool]:
    """Where the text is, and whether it had to be written. Ansible ignores a `.new` file among host variables."""
    content = text.encode()
    try:
        if aside or (path.exists() and path.read_bytes() != content):
            path = path.with_name(f"{path.name}.new")
        changed = not path.exists() or path.read_bytes() != content
        if changed and not check:
            path.parent.mkdir(parents=True, exist_ok=True)
            staging = path.with_name(f".{path.name}.tmp")
            staging.write_bytes(content)
            staging.replace(path)
    except OSError as error:
        raise BrainError(f"cannot write {path}: {error.strerror}; set brain_adopt_file, and adopt again") from error
    return path, changed
