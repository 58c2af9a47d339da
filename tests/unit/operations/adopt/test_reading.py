"""The parts of adoption that need no engine."""

import pytest
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._docker.spec import Binding, Container, Spec
from ansible_collections.binabik.brain.plugins.module_utils._files.disk import Disk
from ansible_collections.binabik.brain.plugins.module_utils._operations.adopt.brain import https_settings
from ansible_collections.binabik.brain.plugins.module_utils._operations.adopt.inventory import (
    default_path,
    render_inventory,
    secret_setting,
    write_variables,
)
from ansible_collections.binabik.brain.plugins.module_utils._operations.adopt.model import LegacyHost
from ansible_collections.binabik.brain.plugins.module_utils._operations.adopt.mounts import learn_mount_points
from ansible_collections.binabik.brain.plugins.module_utils._operations.adopt.overrides import (
    learn_spelling,
    override_settings,
    split_overrides,
    split_servers,
)
from ansible_collections.binabik.brain.plugins.module_utils._operations.adopt.variables import is_plain
from ansible_collections.binabik.brain.plugins.module_utils._settings.contract import Contract
from ansible_collections.binabik.brain.plugins.module_utils._settings.instance import Mount
from ansible_collections.binabik.brain.plugins.module_utils._settings.overrides import overrides_of
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._tailscale.localapi import Tailnet

overrides = st.fixed_dictionaries(
    {},
    optional={
        "planner": st.sampled_from(["groq", "anthropic", "local"]),
        "planner.model": st.just("some/model-1"),
        "reasoners.chat_llm": st.sampled_from(["true", "false"]),
        "reasoners.watchdog_body": st.just("false"),
        "+agent.tags": st.sampled_from(["[a,b]", "x=y", "", "${oc.env:HOME}"]),
        "~cache": st.just(""),
    },
)


@given(overrides, st.sampled_from(" ;|"))
def test_the_settings_that_are_read_give_the_same_overrides(given_overrides, separator):
    text = separator.join(key if key[0] == "~" else f"{key}={value}" for key, value in given_overrides.items())
    facts = learn_spelling([text], [])
    settings = override_settings(split_overrides(text, facts["overrides_separator"]), Contract(**facts))
    host = parse_host({"contract": facts, "instances": [{"name": "main", **settings}]})
    assert overrides_of(host.instances[0], host.contract) == given_overrides


def test_other_keys_and_separators_are_learnt():
    text = "llm/planner=groq,llm.planner.model_name=big,reasoners.watchdog.body=false,+tags=[a,b=c]"
    assert learn_spelling([text, ""], ["http://a/sse http://b/sse?x=1,2"]) == {
        "overrides_separator": ",",
        "servers_separator": " ",
        "planner_key": "llm/planner",
        "planner_model_key": "llm.planner.model_name",
        "watchdog_body_key": "reasoners.watchdog.body",
    }
    assert split_servers("http://a/sse, http://b/sse?x=1,2") == ["http://a/sse", "http://b/sse?x=1,2"]


def test_a_manifest_is_known_by_its_content(tmp_path):
    (tmp_path / "arm.yml").write_text("mcp: [{name: arm, url: 'http://arm/sse'}]")
    (tmp_path / "other.yaml").write_text("colours: [red]")

    def learnt(*mounts, **env):
        spec = Spec("image", env, mounts, (), 30)
        return learn_mount_points([Container("id", "name", spec, "", "running", "", 0, 0, "no", {})], [None], Disk())

    other, arm = Mount(f"{tmp_path}/other.yaml", "/etc/other.yaml"), Mount(f"{tmp_path}/arm.yml", "/etc/mcp.yml")
    assert learnt(other, arm, THEME="/etc/other.yaml") == {"manifest_mount": "/etc/mcp.yml", "manifest_list_key": "mcp"}
    assert learnt(Mount(str(tmp_path), "/robots"), MCP_LIST="/robots/arm.yml") == {
        "manifest_variable": "MCP_LIST",
        "manifest_list_key": "mcp",
    }


@pytest.mark.parametrize(
    ("key", "value", "plain"),
    [
        ("LOG_LEVEL", "debug", True),
        ("FAST_GRASP", "true", True),
        ("SKILL_LIBRARY_VISIBLE", "grasp,place", True),
        ("MAPS_DIR", "/maps/hall", True),
        ("DATABASE_URL", "postgres://db/brain", False),
        ("WIFI_PSK", "hunter2", False),
        ("PIN", "1234", False),
        ("HOOK_PATH", "https://user:word@hooks/1", False),
        ("AUTH_MODE", "true", False),
    ],
)
def test_only_what_is_plainly_no_secret_goes_into_an_inventory(key, value, plain):
    assert is_plain(key, value) is plain


@pytest.mark.parametrize(
    ("instance", "setting"),
    [
        ({"servers": ["http://user:word@tools/sse"]}, "servers"),
        ({"servers": ["http://tools/sse?a=1&api_key=2"]}, "servers"),
        ({"overrides": {"tts.api_key": "word"}}, "overrides.tts.api_key"),
        ({"overrides": {"tts.api_key": "${oc.env:KEY}", "max_tokens": "9"}, "servers": ["http://a/?site=1"]}, None),
    ],
)
def test_a_secret_inside_a_setting_is_noticed(instance, setting):
    assert secret_setting(instance) == setting


pieces = st.sampled_from(
    ["{{", "}}", "{%", "%}", "{#", "#jinja2:", "7*7", "'", '"', "\\", " ", "no", "0755", ": ", "é"]
)


@given(st.lists(pieces, min_size=1, max_size=6).map("".join))
def test_ansible_reads_text_from_the_host_as_it_was(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "adopted.yml"
    path.write_text(render_inventory("lab1", {"instances": [{"name": "main", "profile": text}]}))
    loaded = DataLoader().load_from_file(str(path), cache="none", trusted_as_template=True)
    profile = loaded["brain_hosts"]["hosts"]["lab1"]["brain_instances"][0]["profile"]
    assert Templar().template(profile) == text


def test_a_file_that_exists_is_never_replaced(tmp_path):
    path = default_path(tmp_path, "lab1.example", in_use=False)
    assert write_variables(path, "a: 1\n", aside=False, check=True) == (path, True)
    assert not path.parent.exists()
    assert write_variables(path, "a: 1\n", aside=False, check=False) == (path, True)
    assert write_variables(path, "a: 1\n", aside=False, check=False) == (path, False)
    written, _ = write_variables(path, "a: 2\n", aside=False, check=False)
    assert (path.read_text(), written.name, written.read_text()) == ("a: 1\n", "brain.yml.new", "a: 2\n")
    assert DataLoader().find_vars_files(str(tmp_path / "host_vars"), "lab1.example") == [str(path)]


def test_a_hosts_own_variables_file_is_not_hidden(tmp_path):
    (tmp_path / "host_vars").mkdir()
    (single := tmp_path / "host_vars/lab1.yml").touch()
    with pytest.raises(BrainError, match="would hide"):
        default_path(tmp_path, "lab1", in_use=False)
    assert default_path(tmp_path, "lab1", in_use=True) == single


@pytest.mark.parametrize(("address", "proxy"), [("127.0.0.1", "http://127.0.0.1:8001"), ("::1", "http://[::1]:8001")])
def test_a_serve_entry_is_recognised_on_either_kind_of_address(address, proxy):
    config = {"TCP": {"443": {"HTTPS": True}}, "Web": {"lab1.example:443": {"Handlers": {"/": {"Proxy": proxy}}}}}
    legacy = LegacyHost(None, Disk(), None, Tailnet("lab1.example", config=config))
    assert https_settings(legacy, "main", Binding(address, 8001)) == {"primary": True}
