"""The stand-in brain's clients for the two emulated stores. Each returns a function that reads one secret."""

import base64
import hashlib
import http.client
import json
import socket
import time
from pathlib import Path
from urllib.parse import urlencode, urlsplit

_SHA256_PREFIX = bytes.fromhex("3031300d060960864801650304020105000420")


class Refused(Exception):
    pass


def google(environ):
    project = environ["GOOGLE_SECRETS_PROJECT"]
    key = json.loads(Path(environ["GOOGLE_APPLICATION_CREDENTIALS"]).read_text())
    token = _signed_token(key)

    def read(secret_id):
        path = f"/v1/projects/{project}/secrets/{secret_id}/versions/latest:access"
        reply = _call(key["token_uri"], path, token)
        return reply and base64.b64decode(reply["payload"]["data"]).decode()

    return read


def infisical(environ):
    url = environ["INFISICAL_URL"]
    query = urlencode({"workspaceId": environ["INFISICAL_PROJECT_ID"], "environment": environ["INFISICAL_ENVIRONMENT"]})
    login = {"clientId": environ["INFISICAL_CLIENT_ID"], "clientSecret": environ["INFISICAL_CLIENT_SECRET"]}
    token = _call(url, "/api/v1/auth/universal-auth/login", body=login)["accessToken"]

    def read(secret_id):
        reply = _call(url, f"/api/v3/secrets/raw/{secret_id}?{query}&secretPath=%2F", token)
        return reply and reply["secret"]["secretValue"]

    return read


def _call(url, path, token=None, body=None):
    """Only ever reaches an emulator, through the socket that tests/support/relay.py makes for its port."""
    connection = http.client.HTTPConnection("127.0.0.1")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.settimeout(30)
    try:
        connection.sock.connect(f"/shared/recoveries/loopback-{urlsplit(url).port}.sock")
        headers = {"Authorization": f"Bearer {token}"} if token else {"Content-Type": "application/json"}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        reply = connection.getresponse()
        if reply.status in (401, 403):
            raise Refused
        if reply.status not in (200, 400, 404):
            raise ConnectionError(reply.status)
        return json.load(reply) if reply.status == 200 else None
    finally:
        connection.close()


def _signed_token(key):
    now = int(time.time())
    header = {"alg": "RS256", "typ": "JWT", "kid": key["private_key_id"]}
    claims = {"iss": key["client_email"], "sub": key["client_email"], "iat": now, "exp": now + 3600}
    signed = b".".join(_encode(json.dumps(part).encode()) for part in (header, claims))
    # PKCS #8 wraps PKCS #1, whose integers are the version, the modulus and the two exponents.
    [wrapper] = _elements(base64.b64decode("".join(key["private_key"].splitlines()[1:-1])))
    [numbers] = _elements(_elements(wrapper)[2])
    _, modulus, _, exponent = (int.from_bytes(number, "big") for number in _elements(numbers)[:4])
    size = (modulus.bit_length() + 7) // 8
    padded = b"\x00\x01" + (b"\x00" + _SHA256_PREFIX + hashlib.sha256(signed).digest()).rjust(size - 2, b"\xff")
    signature = pow(int.from_bytes(padded, "big"), exponent, modulus).to_bytes(size, "big")
    return (signed + b"." + _encode(signature)).decode()


def _elements(der):
    found = []
    while der:
        start = 2 + (der[1] & 0x7F if der[1] & 0x80 else 0)
        end = start + (int.from_bytes(der[2:start], "big") if der[1] & 0x80 else der[1])
        found.append(der[start:end])
        der = der[end:]
    return found


def _encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")
