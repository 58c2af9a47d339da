"""What a build stamps on an image."""

from __future__ import annotations

from collections.abc import Mapping

SOURCE = "binabik.src."
# The digest of all that went into the build.
CONTEXT = "binabik.context"


def commits_of(labels: Mapping[str, str]) -> dict[str, str]:
    """By repository. A commit ends in -dirty if the checkout had local changes."""
    return {key.removeprefix(SOURCE): value for key, value in sorted(labels.items()) if key.startswith(SOURCE)}
