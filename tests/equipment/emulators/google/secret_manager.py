"""Secret Manager. Methods in CamelCase are the service's calls."""

import re
import time
from dataclasses import dataclass, field

from google.cloud.secretmanager_v1 import types
from google.iam.v1 import iam_policy_pb2
from google.protobuf.empty_pb2 import Empty

from .failures import Failure, wrong_location
from .policies import StoredPolicy


@dataclass
class Version:
    data: bytes
    state: str = "ENABLED"
    created: float = field(default_factory=time.time)


@dataclass
class Secret:
    versions: list = field(default_factory=list)
    regions: list = field(default_factory=list)
    annotations: dict = field(default_factory=dict)
    policy: StoredPolicy = field(default_factory=StoredPolicy)


class SecretManager:
    SERVICE = "google.cloud.secretmanager.v1.SecretManagerService"

    def __init__(self, cloud):
        self._cloud = cloud

    def ListSecrets(self, request: types.ListSecretsRequest):
        self._cloud.within(request.parent)
        return types.ListSecretsResponse(secrets=[*map(self._message, self._cloud.secrets)])

    def GetSecret(self, request: types.GetSecretRequest):
        return self._message(self._find(request.name))

    def CreateSecret(self, request: types.CreateSecretRequest):
        self._cloud.within(request.parent)
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,255}", request.secret_id) or "replication" not in request.secret:
            raise Failure("INVALID_ARGUMENT", "A secret needs a valid id and a replication policy.")
        if request.secret_id in self._cloud.secrets:
            raise Failure("ALREADY_EXISTS", f"Secret [{self._name(request.secret_id)}] already exists.")
        regions = [replica.location for replica in request.secret.replication.user_managed.replicas]
        allowed = self._cloud.allowed_regions
        for region in (regions or ["global"]) if allowed else ():
            if region not in allowed:
                raise wrong_location(self._cloud.number, region)
        self._cloud.secrets[request.secret_id] = Secret(regions=regions, annotations=dict(request.secret.annotations))
        return self._message(request.secret_id)

    def UpdateSecret(self, request: types.UpdateSecretRequest):
        secret_id = self._find(request.secret.name)
        if list(request.update_mask.paths) != ["annotations"]:
            raise Failure("INVALID_ARGUMENT", "Only annotations can be updated here.")
        self._cloud.secrets[secret_id].annotations = dict(request.secret.annotations)
        return self._message(secret_id)

    def DeleteSecret(self, request: types.DeleteSecretRequest):
        del self._cloud.secrets[self._find(request.name)]
        return Empty()

    def AddSecretVersion(self, request: types.AddSecretVersionRequest):
        secret_id = self._find(request.parent)
        if not 0 < len(request.payload.data) <= 65536:
            raise Failure("INVALID_ARGUMENT", "The payload must be 1 byte to 64 KiB.")
        versions = self._cloud.secrets[secret_id].versions
        versions.append(Version(request.payload.data))
        return self._version_message(secret_id, len(versions))

    def ListSecretVersions(self, request: types.ListSecretVersionsRequest):
        secret_id = self._find(request.parent)
        numbers = range(len(self._cloud.secrets[secret_id].versions), 0, -1)
        return types.ListSecretVersionsResponse(versions=[self._version_message(secret_id, n) for n in numbers])

    def AccessSecretVersion(self, request: types.AccessSecretVersionRequest):
        secret_id, number, version = self._version(request.name)
        name = f"{self._name(secret_id)}/versions/{number}"
        if version.state != "ENABLED":
            raise Failure("FAILED_PRECONDITION", f"Secret Version [{name}] is in {version.state} state.")
        return types.AccessSecretVersionResponse(name=name, payload={"data": version.data})

    def DisableSecretVersion(self, request: types.DisableSecretVersionRequest):
        secret_id, number, version = self._version(request.name)
        version.state = "DISABLED"
        return self._version_message(secret_id, number)

    def TestIamPermissions(self, request: iam_policy_pb2.TestIamPermissionsRequest):
        """Authorisation has left in the request only the permissions that the caller has."""
        return iam_policy_pb2.TestIamPermissionsResponse(permissions=request.permissions)

    def policy_of(self, resource):
        return self._cloud.secrets[self._find(resource)].policy

    def _find(self, name):
        secret_id = self._cloud.within(name).split("/")[1]
        if secret_id not in self._cloud.secrets:
            raise Failure("NOT_FOUND", f"Secret [{self._name(secret_id)}] not found or has no versions.")
        return secret_id

    def _version(self, name):
        secret_id, wanted = self._find(name), name.rpartition("/")[2]
        versions = self._cloud.secrets[secret_id].versions
        number = len(versions) if wanted == "latest" else int(wanted)
        if not 0 < number <= len(versions):
            raise Failure("NOT_FOUND", f"Secret [{self._name(secret_id)}] not found or has no versions.")
        return secret_id, number, versions[number - 1]

    def _name(self, secret_id):
        return f"projects/{self._cloud.number}/secrets/{secret_id}"

    def _message(self, secret_id):
        return types.Secret(name=self._name(secret_id), annotations=self._cloud.secrets[secret_id].annotations)

    def _version_message(self, secret_id, number):
        version = self._cloud.secrets[secret_id].versions[number - 1]
        return types.SecretVersion(
            name=f"{self._name(secret_id)}/versions/{number}",
            state=version.state,
            create_time={"seconds": int(version.created)},
        )
