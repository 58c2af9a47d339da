"""The boundary between Ansible and the engine, for every module that works on a brain host."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from ansible.module_utils.basic import AnsibleModule

from .._base.errors import BrainError
from .._plan.request import Request
from .._settings.fields import names_of, read_options
from .._settings.host import Host
from .._settings.validate import parse_host
from .options import Options
from .results import exit_with, failure, result_of
from .sealing import unseal

if TYPE_CHECKING:
    from .._session.report import Report

T = TypeVar("T")
HOST_SETTINGS = names_of(Host)


@dataclass(frozen=True)
class Call:
    host: Host
    request: Request
    # The module's own options, and the host's settings as they were given.
    params: Mapping[str, Any]

    def read(self, section: type[T]) -> T:
        return read_options(section, self.params)


def run_on_host(options: Options, command: str, work: Callable[[Call], Report | dict[str, Any]]) -> None:
    """Validate the host's settings, do the work, and exit with its report or its error.

    `command` names the run in the host's lock and journal.
    """
    module = AnsibleModule(options.argument_spec(), supports_check_mode=True)
    params = unseal(module.params)
    request = Request(check=module.check_mode, who=params.get("who", ""), command=command)
    try:
        done = work(Call(parse_host({name: params[name] for name in HOST_SETTINGS}), request, params))
    except BrainError as error:
        done = failure(error)
    exit_with(module, done if isinstance(done, dict) else result_of(done))
