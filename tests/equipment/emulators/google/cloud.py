"""An emulated Google Cloud project, for tests: its state, who may do what, and the faults that can be injected."""

import secrets
import threading
import time
from collections import defaultdict

from google.cloud.resourcemanager_v3 import types

from . import failures
from .failures import Failure
from .iam import Iam, ServiceAccount
from .policies import StoredPolicy
from .secret_manager import Secret, SecretManager, Version

LOSE_REPLY = "lose the reply"
_READS = ("Get", "List", "Access", "Test")
_PERMISSIONS = {
    "AccessSecretVersion": "versions.access",
    "AddSecretVersion": "versions.add",
    "ListSecrets": "secrets.list",
    "CreateSecret": "secrets.create",
}


class Projects:
    SERVICE = "google.cloud.resourcemanager.v3.Projects"

    def __init__(self, cloud):
        self._cloud = cloud

    def GetProject(self, request: types.GetProjectRequest):
        self._cloud.within(request.name)
        return types.Project(name=f"projects/{self._cloud.number}", project_id=self._cloud.project)

    def policy_of(self, resource):
        self._cloud.within(resource)
        return self._cloud.policy


class Cloud:
    def __init__(self, project="acme-dev", token=None):
        self.project, self.number = project, 424242424242
        self.token = token or f"ya29.{secrets.token_urlsafe(24)}"
        self.url = self.rest_url = ""
        self.accounts, self.secrets, self.policy = {}, {}, StoredPolicy()
        self.private_keys = []  # Every one ever made, to search output for.
        self.calls = []
        self.quota_projects = set()

        self.constraints = set()
        self.most_accounts = self.accounts_per_minute = 1000
        self.key_lifetime = None
        self.hide_keys = False
        # The regions that gcp.resourceLocations allows, or None where it is not enforced.
        self.allowed_regions = None
        # Sources differ on these two answers, or are silent, so tests try both.
        self.missing_key_code = "NOT_FOUND"
        self.conditions_cover_missing_secrets = True
        # Whether Google takes a condition to hold where the CEL runtime does.
        self.honours = lambda expression: True
        self.access_tokens = {}
        # Lags count calls, not seconds, so that tests do not depend on the machine's speed.
        self.account_lag = self.key_lag = self.policy_lag = 0
        self.latency = 0
        self.waited = 0
        self._scripts = defaultdict(list)

        self.lock = threading.RLock()
        self.iam = Iam(self)
        self.services = (self.iam, Projects(self), SecretManager(self))

    def script(self, method, *steps):
        """Decide the next calls of a method, or of any ("*").

        A step is None to serve the call, a Failure to refuse it, LOSE_REPLY to serve it and then fail, or a function
        to run before serving it.
        """
        self._scripts[method] += steps

    def sleep(self, seconds):
        """For a client to wait with: the quota's clock moves on, and nobody really waits."""
        with self.lock:
            self.waited += seconds

    def clock(self):
        return time.monotonic() + self.waited

    def email(self, account):
        return f"{account}@{self.project}.iam.gserviceaccount.com"

    def account(self, name):
        return self.accounts[self.email(name)]

    def active_keys(self, name):
        return [key.id for key in self.account(name).keys.values() if not key.disabled]

    def add_account(self, name, **fields):
        return self.accounts.setdefault(self.email(name), ServiceAccount(self.email(name), **fields))

    def add_key(self, name):
        """Make a key as someone else would, and return its file's text."""
        return self.iam.new_key(self.account(name))[1]

    def access_token(self, name):
        """What a key's holder can get from Google. It outlives the key, and not the account."""
        token = f"ya29.{secrets.token_urlsafe(24)}"
        self.access_tokens[token] = self.account(name)
        return token

    def delete_account(self, email):
        account = self.accounts.pop(email)
        self.policy.rename(f"serviceAccount:{email}", f"deleted:serviceAccount:{email}?uid={account.unique_id}")

    def put(self, secret_id, value):
        """Write a secret as someone else would."""
        self.secrets.setdefault(secret_id, Secret()).versions.append(Version(value.encode()))

    def value(self, secret_id):
        return self.secrets[secret_id].versions[-1].data.decode()

    def writes(self):
        return [method for method in self.calls if not method.startswith(_READS)]

    def within(self, name):
        """What follows projects/P/ in a resource's name."""
        _, project, *rest = name.split("/")
        if project not in (self.project, str(self.number)):
            raise failures.denied("resourcemanager.projects.get")
        return "/".join(rest)

    def serve(self, method, handler, request, headers):
        time.sleep(self.latency)
        with self.lock:
            self.calls.append(method)
            self.quota_projects.add(headers.get("x-goog-user-project"))
            script = self._scripts[method] or self._scripts["*"]
            step = script.pop(0) if script else None
            if isinstance(step, Failure):
                raise step
            if callable(step):
                step()
            try:
                self._authorise(method, request, headers.get("authorization", "").removeprefix("Bearer "))
                return handler(request)
            finally:
                if step is LOSE_REPLY:
                    raise Failure("UNAVAILABLE", "Connection reset by peer")

    def _authorise(self, method, request, token):
        if token == self.token:
            return
        email, permission = self.iam.authenticate(token), _PERMISSIONS.get(method)
        if method == "TestIamPermissions":
            asked = [one.removeprefix("secretmanager.") for one in request.permissions]
            request.permissions[:] = [
                f"secretmanager.{one}" for one in asked if self._allows(email, one, request.resource)
            ]
            return
        if permission is None:
            raise failures.denied(method)
        if self.policy_lag or not self._allows(email, permission, getattr(request, "name", None) or request.parent):
            self.policy_lag = max(0, self.policy_lag - 1)
            raise failures.denied(f"secretmanager.{permission}")

    def _allows(self, email, permission, resource):
        path = self.within(resource)
        secret = self.secrets.get(path.split("/")[1]) if path else None
        honours = self.honours if secret or self.conditions_cover_missing_secrets else lambda expression: False
        # Conditions see the project's number, whatever the request called it.
        name = f"projects/{self.number}/{path}".rstrip("/")
        return any(one.policy.allows(email, permission, name, honours) for one in (self, secret) if one)
