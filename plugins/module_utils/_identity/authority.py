"""The operator's authority over the stores. It stays in memory on the machine where the operator typed."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from .._settings.host import Host

REMEDIES = {
    "google": "export BINABIK_OPERATOR_TOKEN=$(gcloud auth print-access-token)",
    "infisical": "export INFISICAL_TOKEN, or INFISICAL_UNIVERSAL_AUTH_CLIENT_ID and _CLIENT_SECRET",
}
_INFISICAL_VARIABLES = {
    "token": "INFISICAL_TOKEN",
    "client_id": "INFISICAL_UNIVERSAL_AUTH_CLIENT_ID",
    "client_secret": "INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET",
}


def operator_authority(
    environ: Mapping[str, str], token: str | None = None, infisical: Mapping[str, str] | None = None
) -> dict[str, dict[str, str]]:
    """By kind of store, leaving out those for which the operator gave nothing."""
    given: dict[str, Mapping[str, str | None]] = {
        "google": {"token": token or environ.get("BINABIK_OPERATOR_TOKEN")},
        "infisical": infisical or {key: environ.get(variable) for key, variable in _INFISICAL_VARIABLES.items()},
    }
    found = {
        store: {key: str(value).strip() for key, value in values.items() if value} for store, values in given.items()
    }
    return {store: values for store, values in found.items() if values}


def wants_provisioning(host: Host, stores: Collection[str]) -> bool:
    """Whether an operator with authority over these stores has anything to do here."""
    return any(one.identity and one.identity.store in stores and host.selects(one.name) for one in host.instances)
