"""Reading `brain_sources`."""

from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._plan.images import declaration
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.support.forge import KIT, MEMORY, VOICE


def host_with(memory, /, **more):
    return parse_host({"sources": {"repositories": {MEMORY: memory, **more.pop("others", {})}, **more}})


@pytest.mark.parametrize(
    "url",
    ["git@example.com:a/b.git", "forge:b", "ssh://git@example.com:2222/a@b", "https://example.com/b", "/srv/b", None],
)
def test_usual_urls(url):
    assert host_with(url).sources.repositories[MEMORY].url.url == (url or "")


@pytest.mark.parametrize(
    ("memory", "more", "words"),
    [
        ("--upload-pack=x", {}, "must be an https or ssh URL"),
        ("ext::canary", {}, "must be an https or ssh URL"),
        ("ssh://ci:canary@example.com/b", {}, "password only with http"),
        ("https://ci:can/canary@example.com/b", {}, "%2F"),
        ("https://ci:123/canary@example.com/b", {}, "%2F"),
        ("https://ci:canary%0A@example.com/b", {}, "one line"),
        ({"ref": "--force"}, {}, "a branch, tag or commit"),
        ({"ref": 1.10}, {}, "put it in quotes"),
        ({"branch": "main"}, {}, "unknown key"),
        ("/b", {"others": {VOICE: "/a"}}, f"{KIT}: is part of a build"),
        ("/b", {"others": {"robot-voicechat": "/a"}}, "is part of no build"),
        ("/b", {"memory": {"dockerfile": f"{MEMORY}/../Dockerfile"}}, "<repository>/<path>"),
    ],
)
def test_a_fault_is_named_without_the_password(memory, more, words):
    with pytest.raises(Refused, match=words) as refusal:
        host_with(memory, **more)
    assert "canary" not in str(refusal.value)


@given(st.text(st.characters(exclude_categories=["C"]), max_size=30))
def test_any_password_is_read_back_and_changes_nothing_that_is_stored(password):
    plain = host_with("https://example.com/b")
    host = host_with(f"https://ci:{quote(password, safe='@:')}@example.com/b")
    assert host.sources.repositories[MEMORY].url.user_and_password == ("ci", password)
    assert (host.declared, host.sources.declared, repr(host)) == (plain.declared, plain.sources.declared, repr(plain))
    assert declaration(host, host.sources, "memory") == declaration(plain, plain.sources, "memory")


def test_the_usual_recipe_keeps_the_fingerprint_that_the_first_release_stored():
    host = parse_host({"sources": {"repositories": {VOICE: "/a", KIT: "/b"}}})
    assert declaration(host, host.sources, "brain") == "b7dc58639029aefb"
