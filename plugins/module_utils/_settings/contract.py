"""What the collection assumes about the brain and memory images. `brain_contract` overrides each fact."""

from __future__ import annotations

from dataclasses import dataclass

from . import values
from .environment import variable_name
from .fields import setting

BRAIN_PORT = 8000
MEMORY_PORT = 9103
MEMORY = "memory"
DATA_MOUNT = "/app/data"
PRICING_MOUNT = "/app/config/pricing"
RECOVERIES_MOUNT = "/shared/recoveries"
PRICING_FILE = "pricing.yaml"
PROCESS_LIMIT = 4096
GATEWAY_NAME = "host.docker.internal"
DEFAULT_PROFILES = "system_prompts.default.yaml"

_target = values.container_path
_folder = values.matching(r"\w[\w.-]*", "a folder name")
_separator = values.matching(r".+", "at least one character")
override_key = values.matching(r"(\+\+?|~)?[A-Za-z_][\w./@-]*", "a Hydra key, such as agent.max_llm_steps")


@dataclass(frozen=True)
class Contract:
    manifest_mount: str = setting(_target, "Where the manifest appears in a brain.", "/app/config/robot.yaml")
    manifest_variable: str = setting(variable_name, "The variable that names the manifest.", "ROBOTS_FILE")
    manifest_list_key: str = setting(values.text, "The manifest's key for its list of servers.", "servers")
    profiles_directory: str = setting(_target, "Where profiles files appear in a brain.", "/opt/prompts")
    servers_separator: str = setting(_separator, "What joins the URLs in EXTRA_MCP_SERVERS.", ",")
    overrides_separator: str = setting(_separator, "What joins the overrides in RVC_OVERRIDES.", " ")
    planner_key: str = setting(override_key, "The override that picks the planner.", "planner")
    planner_model_key: str = setting(override_key, "The override that picks its model.", "planner.model")
    chat_llm_key: str = setting(
        override_key, "The override for chat, as `overrides` or an adopted brain may have it.", "reasoners.chat_llm"
    )
    watchdog_observer_key: str = setting(override_key, "The same for the observer.", "reasoners.watchdog_observer")
    watchdog_body_key: str = setting(override_key, "The same for body checks.", "reasoners.watchdog_body")
    metrics_folder: str = setting(_folder, "Where an older host's metrics go in the data directory.", "metrics")
    missions_folder: str = setting(_folder, "Where an older host's missions go in the data directory.", "missions")
    memory_data_mount: str = setting(_target, "Where memory keeps its data.", "/data")
    operator_route: str = setting(
        values.matching(r"/[!-~]*", "a path that starts with /"),
        "A GET route of the brain that needs the operator key. `audit` tries keys on it.",
        "/api/stats",
    )
    raw_sockets: bool = setting(values.boolean, "Let brains and memory open raw sockets, as ping does.", False)
    device_nodes: bool = setting(values.boolean, "Let them create device nodes.", False)
    new_privileges: bool = setting(values.boolean, "Let their processes gain privileges, as sudo does.", False)
    process_limit: int = setting(
        values.integer(0, 2**22), "How many processes and threads each may have. 0 is no limit.", PROCESS_LIMIT
    )
    mission_query: str | None = setting(
        values.text, "SQL that returns a row for each mission under way, in place of the built-in reading of brain.db."
    )
    mission_command: str | None = setting(
        values.text, "A shell command to run in the brain in place of that reading: exit 0 means idle, and 75 busy."
    )

    def data_mount(self, name: str) -> str:
        return self.memory_data_mount if name == MEMORY else DATA_MOUNT

    @property
    def legacy_folders(self) -> dict[str, str]:
        """The old brainctl's directories under <shared>, each with its new folder in a brain's data directory."""
        return {"metrics": self.metrics_folder, "missions": self.missions_folder}

    @property
    def reasoner_keys(self) -> dict[str, str]:
        return {
            "chat_llm": self.chat_llm_key,
            "planner": "reasoners.planner",
            "watchdog_observer": self.watchdog_observer_key,
            "watchdog_body": self.watchdog_body_key,
        }
