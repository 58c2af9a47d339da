"""Tailscale Serve's configuration, which other people's entries share."""

from __future__ import annotations

from typing import Any

from ansible_collections.binabik.brain.plugins.module_utils._tailscale import serve

from ..target import target

_NODE, _OURS = "lab1.example", "http://127.0.0.1:8001"


@target([[_NODE, "/", "http://localhost:3000"], ["old.example", "/docs", "http://127.0.0.1:8001"]], words=(_NODE, "/"))
def serve_entries(handlers: list[list[str]]) -> None:
    """Adding our entry and removing it again leaves every other handler as it was."""
    config: dict[str, Any] = {"TCP": {"443": {"HTTPS": True}}, "Web": {}}
    for node, path, proxy in handlers:
        config["Web"].setdefault(f"{node}:443", {"Handlers": {}})["Handlers"][path] = {"Proxy": f"{proxy}/theirs"}
    is_free = serve.target_at(config, _NODE, 443) is None
    added = serve.edited(config, _NODE, {}, {443: _OURS})
    assert serve.serves(added, _NODE, 443, _OURS) == is_free
    assert serve.edited(added, _NODE, {443: _OURS}, {}) == config
