"""Service accounts and their keys. Methods in CamelCase are the service's calls."""

import base64
import json
import re
import secrets
import time
from dataclasses import dataclass, field

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from google.cloud.iam_admin_v1 import types
from google.protobuf.empty_pb2 import Empty

from . import failures
from .failures import Failure
from .policies import StoredPolicy

_ENDLESS = 253402300799
_MOST_KEYS = 10


@dataclass
class Key:
    id: str
    public: object
    created: float
    expires: float = _ENDLESS
    disabled: bool = False
    hidden: bool = False  # From reads and changes, as a young key can be.
    refusals: int = 0  # Uses that fail before it has propagated.


@dataclass
class ServiceAccount:
    email: str
    display_name: str = ""
    description: str = ""
    disabled: bool = False
    unique_id: str = field(default_factory=lambda: str(secrets.randbits(64)))
    keys: dict = field(default_factory=dict)
    policy: StoredPolicy = field(default_factory=StoredPolicy)
    misses: int = 0  # Calls that do not find it before it has propagated.


class Iam:
    SERVICE = "google.iam.admin.v1.IAM"

    def __init__(self, cloud):
        self._cloud = cloud
        self._creations = []

    def knows(self, email):
        account = self._cloud.accounts.get(email)
        if account and account.misses:
            account.misses -= 1
            return False
        return bool(account) or not email.endswith(self._cloud.email(""))

    def new_key(self, account):
        """A key and the text of its file. It is short for speed: it protects nothing."""
        private = rsa.generate_private_key(public_exponent=65537, key_size=1024)
        cloud, now = self._cloud, time.time()
        expires = now + cloud.key_lifetime if cloud.key_lifetime else _ENDLESS
        key = Key(secrets.token_hex(20), private.public_key(), now, expires, False, cloud.hide_keys, cloud.key_lag)
        account.keys[key.id] = key
        pem = private.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode()
        cloud.private_keys.append(pem)
        fields = {"type": "service_account", "project_id": cloud.project, "private_key_id": key.id, "private_key": pem}
        return key, json.dumps({**fields, "client_email": account.email, "token_uri": f"{cloud.rest_url}/token"})

    def authenticate(self, token):
        """The account whose working key signed this JWT, or that this access token was issued to."""
        account = self._cloud.access_tokens.get(token)
        if account and self._cloud.accounts.get(account.email) is account and not account.disabled:
            return account.email
        try:
            header, claims, signature = (base64.urlsafe_b64decode(f"{part}==") for part in token.split("."))
            claims = json.loads(claims)
            account = self._cloud.accounts[claims["iss"]]
            key = account.keys[json.loads(header)["kid"]]
            key.public.verify(signature, token.rpartition(".")[0].encode(), padding.PKCS1v15(), hashes.SHA256())
            works = not (account.disabled or key.disabled or key.refusals)
            works = works and time.time() < min(key.expires, claims["exp"])
        except (ValueError, KeyError, InvalidSignature):
            raise failures.unauthenticated() from None
        key.refusals = max(0, key.refusals - 1)
        if not works:
            raise failures.unauthenticated()
        return account.email

    def ListServiceAccounts(self, request: types.ListServiceAccountsRequest):
        self._cloud.within(request.name)
        visible = [account for account in self._cloud.accounts.values() if not account.misses]
        start = int(request.page_token or 0)
        end = start + min(request.page_size or 20, 100)
        return types.ListServiceAccountsResponse(
            accounts=[*map(self._message, visible[start:end])], next_page_token=str(end) if end < len(visible) else ""
        )

    def GetServiceAccount(self, request: types.GetServiceAccountRequest):
        return self._message(self._account(request.name))

    def CreateServiceAccount(self, request: types.CreateServiceAccountRequest):
        cloud, fields = self._cloud, request.service_account
        cloud.within(request.name)
        email = cloud.email(request.account_id)
        if not re.fullmatch(r"[a-z][-a-z0-9]{4,28}[a-z0-9]", request.account_id):
            raise Failure("INVALID_ARGUMENT", f'The account ID "{request.account_id}" is invalid.')
        _check_lengths(fields)
        if email in cloud.accounts:
            raise Failure("ALREADY_EXISTS", f"Service account {request.account_id} already exists within project.")
        if failures.ACCOUNT_BAN in cloud.constraints:
            raise failures.banned(failures.ACCOUNT_BAN, request.name)
        if len(cloud.accounts) >= cloud.most_accounts:
            raise failures.exhausted("Maximum number of service accounts on project reached.", 86401)
        if sum(cloud.clock() - when < 60 for when in self._creations) >= cloud.accounts_per_minute:
            quota = "Service accounts created per minute per project."
            raise failures.exhausted(f"A quota has been reached for project number {cloud.number}: {quota}", 60)
        self._creations.append(cloud.clock())
        cloud.accounts[email] = ServiceAccount(email, fields.display_name, fields.description, misses=cloud.account_lag)
        return self._message(cloud.accounts[email])

    def PatchServiceAccount(self, request: types.PatchServiceAccountRequest):
        account = self._account(request.service_account.name)
        _check_lengths(request.service_account)
        for name in request.update_mask.paths:
            setattr(account, name, getattr(request.service_account, name))
        return self._message(account)

    def DeleteServiceAccount(self, request: types.DeleteServiceAccountRequest):
        self._cloud.delete_account(self._account(request.name).email)
        return Empty()

    def DisableServiceAccount(self, request: types.DisableServiceAccountRequest):
        self._account(request.name).disabled = True
        return Empty()

    def ListServiceAccountKeys(self, request: types.ListServiceAccountKeysRequest):
        account = self._account(request.name)
        keys = [_key_message(request.name, key) for key in account.keys.values() if not key.hidden]
        if [kind.name for kind in request.key_types] != ["USER_MANAGED"]:
            keys.append(_key_message(request.name, Key("0" * 40, None, time.time()), key_type="SYSTEM_MANAGED"))
        return types.ListServiceAccountKeysResponse(keys=keys)

    def CreateServiceAccountKey(self, request: types.CreateServiceAccountKeyRequest):
        account = self._account(request.name)
        for ban in {failures.LEGACY_BAN, failures.MANAGED_BAN} & self._cloud.constraints:
            raise failures.banned(ban, request.name)
        if len(account.keys) >= _MOST_KEYS:
            raise Failure("FAILED_PRECONDITION", "Precondition check failed.")
        key, text = self.new_key(account)
        return _key_message(request.name, key, private_key_data=text.encode())

    def DisableServiceAccountKey(self, request: types.DisableServiceAccountKeyRequest):
        self._key(request.name)[1].disabled = True
        return Empty()

    def DeleteServiceAccountKey(self, request: types.DeleteServiceAccountKeyRequest):
        account, key = self._key(request.name)
        del account.keys[key.id]
        return Empty()

    def policy_of(self, resource):
        return self._account(resource).policy

    def _account(self, name):
        email = self._cloud.within(name).removeprefix("serviceAccounts/")
        if not self.knows(email) or email not in self._cloud.accounts:
            raise Failure("NOT_FOUND", f"Unknown service account {email}")
        return self._cloud.accounts[email]

    def _key(self, name):
        path, _, key_id = name.partition("/keys/")
        account = self._account(path)
        if key_id not in account.keys or account.keys[key_id].hidden:
            raise Failure(self._cloud.missing_key_code, f"Service account key {key_id} does not exist.")
        return account, account.keys[key_id]

    def _message(self, account):
        fields = {name: getattr(account, name) for name in ("email", "display_name", "description", "disabled")}
        return types.ServiceAccount(name=f"projects/{self._cloud.project}/serviceAccounts/{account.email}", **fields)


def _check_lengths(fields):
    if len(fields.display_name.encode()) > 100 or len(fields.description.encode()) > 256:
        raise Failure("INVALID_ARGUMENT", "The display name or the description is too long.")


def _key_message(account_path, key, key_type="USER_MANAGED", **more):
    return types.ServiceAccountKey(
        name=f"{account_path}/keys/{key.id}",
        valid_after_time={"seconds": int(key.created)},
        valid_before_time={"seconds": int(key.expires)},
        disabled=key.disabled,
        key_type=key_type,
        **more,
    )
