"""Read secrets from the emulator through the two official SDKs, with the entries that a brain would be given.

Each reader returns a value for each name, or None where the server answered 403.
"""

import json
import subprocess
import sys
from urllib.parse import urlsplit


def _loopback_url(entries):
    """Given no address, `infisical-python` would call the public cloud."""
    assert urlsplit(entries["INFISICAL_URL"]).hostname == "127.0.0.1"
    return entries["INFISICAL_URL"]


def read_with_infisicalsdk(entries, names):
    from infisical_sdk import InfisicalSDKClient
    from infisical_sdk.infisical_requests import APIError

    client = InfisicalSDKClient(host=_loopback_url(entries), cache_ttl=None)
    client.auth.universal_auth.login(entries["INFISICAL_CLIENT_ID"], entries["INFISICAL_CLIENT_SECRET"])

    def read(name):
        where = entries["INFISICAL_ENVIRONMENT"], "/", entries["INFISICAL_PROJECT_ID"]
        try:
            return client.secrets.get_secret_by_name(name, *where).secretValue
        except APIError as error:
            if error.status_code != 403:
                raise
            return None

    return {name: read(name) for name in names}


def read_with_infisical_python(entries, names):
    """Its Rust core holds the GIL while it waits, which would stall an emulator in the same process."""
    request = json.dumps([dict(entries), list(names)])
    done = subprocess.run([sys.executable, "-P", __file__], input=request, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _read_in_this_process(entries, names):
    import infisical_client as sdk

    method = sdk.UniversalAuthMethod(entries["INFISICAL_CLIENT_ID"], entries["INFISICAL_CLIENT_SECRET"])
    auth = sdk.AuthenticationOptions(universal_auth=method)
    client = sdk.InfisicalClient(sdk.ClientSettings(auth=auth, site_url=_loopback_url(entries), cache_ttl=0))

    def read(name):
        where = {"environment": entries["INFISICAL_ENVIRONMENT"], "project_id": entries["INFISICAL_PROJECT_ID"]}
        try:
            return client.getSecret(sdk.GetSecretOptions(secret_name=name, **where)).secret_value
        except Exception as error:  # The SDK raises nothing narrower.
            if "403" not in str(error) and "not allowed" not in str(error):
                raise
            return None

    return {name: read(name) for name in names}


if __name__ == "__main__":
    json.dump(_read_in_this_process(*json.load(sys.stdin)), sys.stdout)
