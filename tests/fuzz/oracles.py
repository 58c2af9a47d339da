"""What must hold of every parser's output, said without the code that is being tested."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._files.layout import Account, Layout
from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import Invalid, faults_of
from ansible_collections.binabik.brain.plugins.module_utils._settings.host import Host

# Seeds hold it only where a secret belongs.
SECRET = "zq7canary"
REFUSED: Any = object()
# Controls but the tab, other line breaks, what reorders a line, and what UTF-8 cannot encode.
_OBEYED = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def assert_inert(lines: Iterable[str]) -> None:
    for line in lines:
        assert not _OBEYED.search(line), f"a terminal would obey {line[:200]!r}"


def assert_safe(lines: Iterable[str]) -> None:
    assert_inert(lines := list(lines))
    assert not any(SECRET in line for line in lines), "a secret is shown"


def attempt(parse: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Its result, or REFUSED after a refusal that gives a cause and is safe to show. Any other error is a finding."""
    try:
        return parse(*arguments, **options)
    except Invalid as invalid:
        causes = [str(fault) for fault in faults_of("", invalid)]
    except Refused as refusal:
        causes = [str(fault) for fault in refusal.faults]
    except BrainError as error:
        causes = [str(error)]
    assert causes and all(causes), "a refusal has no cause"
    assert_safe(causes)
    return REFUSED


@contextmanager
def empty_host() -> Iterator[Layout]:
    with tempfile.TemporaryDirectory(prefix="fuzz-") as name:
        host = Host(root=f"{name}/root", shared=f"{name}/shared")
        layout = Layout(host, Account("operator", os.getuid(), os.getgid(), Path(name)))
        layout.state.mkdir(parents=True)
        yield layout


def encoded(text: str) -> bytes:
    """A lone surrogate becomes bytes that are not UTF-8."""
    return text.encode(errors="surrogatepass")
