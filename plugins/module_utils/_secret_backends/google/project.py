"""One Google project, and its SDK clients. Without explicit credentials they would seek a metadata server."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from ..._base.errors import BrainError
from .calls import Caller

PACKAGES = "google-cloud-iam google-cloud-resource-manager google-cloud-secret-manager"


@dataclass(frozen=True)
class Clients:
    iam: Any
    projects: Any
    secrets: Any


def operator_clients(url: str, token: str, quota_project: str) -> Clients:
    if not re.fullmatch(r"[!-~]+", token):
        raise BrainError("Google needs the operator's token, alone on one line: gcloud auth print-access-token")
    try:
        from google.cloud import iam_admin_v1, resourcemanager_v3, secretmanager_v1
        from google.oauth2.credentials import Credentials
    except ImportError as error:
        raise BrainError(f"Google's SDK is missing on this machine ({error}): pip install {PACKAGES}") from error
    credentials = Credentials(token=token, quota_project_id=quota_project or None)
    kinds = (iam_admin_v1.IAMClient, resourcemanager_v3.ProjectsClient, secretmanager_v1.SecretManagerServiceClient)
    return Clients(*(_client(kind, url, credentials) for kind in kinds))


def key_client(url: str, key: Mapping[str, str]) -> Any:
    """Secret Manager as a brain sees it. It signs its own tokens, so no address in the key file is ever contacted."""
    from google.cloud.secretmanager_v1 import SecretManagerServiceClient
    from google.oauth2.service_account import Credentials

    fields = {name: key[name] for name in ("client_email", "private_key", "private_key_id", "token_uri")}
    credentials = Credentials.from_service_account_info(
        fields, scopes=["https://www.googleapis.com/auth/cloud-platform"], always_use_jwt_access=True
    )
    return _client(SecretManagerServiceClient, url, credentials)


def _client(kind: Any, url: str, credentials: Any) -> Any:
    address = urlsplit(url).netloc
    if not url.startswith("http://"):
        return kind(credentials=credentials, client_options={"api_endpoint": address or None})
    import grpc
    from google.auth.transport.grpc import AuthMetadataPlugin
    from google.auth.transport.requests import Request

    # An insecure channel drops the token without a word. A local one carries it, and only over loopback.
    channel = grpc.secure_channel(
        address,
        grpc.composite_channel_credentials(
            grpc.local_channel_credentials(grpc.LocalConnectionType.LOCAL_TCP),
            grpc.metadata_call_credentials(AuthMetadataPlugin(credentials, Request())),
        ),
        options=[("grpc.enable_http_proxy", 0)],
    )
    return kind(transport=kind.get_transport_class("grpc")(channel=channel, host=address))


@dataclass
class Project:
    id: str
    url: str
    clients: Clients
    caller: Caller
    regions: Sequence[str] = ()

    @property
    def path(self) -> str:
        return f"projects/{self.id}"

    @cached_property
    def number(self) -> str:
        """Always asked of Google: a condition with anything else in its place would match nothing."""
        project = self.caller.call(f"read project {self.id}", self.clients.projects.get_project, {"name": self.path})
        return str(project.name).removeprefix("projects/")

    @cached_property
    def known_secret_ids(self) -> list[str]:
        """One listing for all the proofs of a run."""
        return self.secret_ids()

    def secret_ids(self) -> list[str]:
        request = {"parent": self.path, "page_size": 1000}
        secrets = self.caller.pages(
            f"list the secrets of {self.id}", self.clients.secrets.list_secrets, request, "secrets"
        )
        return sorted(secret.name.rpartition("/")[2] for secret in secrets)

    def secret_path(self, secret_id: str) -> str:
        return f"{self.path}/secrets/{secret_id}"

    def email(self, account: str) -> str:
        domain, _, name = self.id.rpartition(":")
        return f"{account}@{name}{'.' if domain else ''}{domain}.iam.gserviceaccount.com"

    def account_path(self, account: str) -> str:
        # Under projects/-, a missing account would be a 403.
        return f"{self.path}/serviceAccounts/{self.email(account)}"
