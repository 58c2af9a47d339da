"""The variables of the playbook `offboard`."""

from __future__ import annotations

from dataclasses import MISSING, dataclass

from . import values
from .fields import setting


@dataclass(frozen=True)
class OffboardOptions:
    """Offboarding a customer."""

    PLAYBOOKS = ("offboard",)

    offboard: str = setting(values.text, "The customer, as its brains' `customer` has it.", MISSING)
    offboard_confirm: str = setting(values.text, "The same name again. Without it the run only shows its plan.", "")
    offboard_export: str = setting(
        values.text, "A directory on the controller that gets an archive of their data before it is deleted.", ""
    )
    offboard_receipt: str = setting(
        values.text, "The receipt, on the controller. By default `brain-offboard-<customer>.json`.", ""
    )
