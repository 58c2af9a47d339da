"""Serve a Cloud on loopback: gRPC for Google's SDKs, and the one REST route that the stand-in brain reads."""

import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from google.cloud.secretmanager_v1.types import AccessSecretVersionRequest
from google.iam.v1.iam_policy_pb2 import GetIamPolicyRequest, SetIamPolicyRequest
from google.rpc import code_pb2, status_pb2
from grpc_status import rpc_status

from .cloud import Cloud
from .failures import Failure

_OPTIONS = [("grpc.so_reuseport", 0)]
_HTTP_STATUS = {"UNAUTHENTICATED": 401, "PERMISSION_DENIED": 403, "NOT_FOUND": 404, "FAILED_PRECONDITION": 400}


@contextmanager
def google_emulator(port=0, **settings):
    cloud = Cloud(**settings)
    with ThreadPoolExecutor(64) as pool, ThreadingHTTPServer(("127.0.0.1", 0), _Rest) as rest:
        server = grpc.server(pool, [_handlers(cloud, service) for service in cloud.services], options=_OPTIONS)
        cloud.url = f"http://127.0.0.1:{server.add_insecure_port(f'127.0.0.1:{port}')}"
        cloud.rest_url, rest.cloud = f"http://127.0.0.1:{rest.server_port}", cloud
        server.start()
        threading.Thread(target=rest.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield cloud
        finally:
            rest.shutdown()
            server.stop(None).wait()


def _handlers(cloud, service):
    def get_policy(request: GetIamPolicyRequest):
        return service.policy_of(request.resource).get(request)

    def set_policy(request: SetIamPolicyRequest):
        return service.policy_of(request.resource).set(request, cloud.iam.knows)

    methods = {name: getattr(service, name) for name in dir(service) if name[0].isupper()}
    methods.update(GetIamPolicy=get_policy, SetIamPolicy=set_policy)
    handlers = {name: _handler(cloud, name, method) for name, method in methods.items() if callable(method)}
    return grpc.method_handlers_generic_handler(service.SERVICE, handlers)


def _handler(cloud, name, method):
    kind = method.__annotations__["request"]

    def encoded_reply(request):
        reply = method(request)
        return type(reply).serialize(reply) if hasattr(type(reply), "serialize") else reply.SerializeToString()

    def handle(request, context):
        try:
            return cloud.serve(name, encoded_reply, request, dict(context.invocation_metadata()))
        except Failure as failure:
            status = status_pb2.Status(code=code_pb2.Code.Value(failure.code), message=failure.message)
            for detail in failure.details:
                status.details.add().Pack(detail)
            return context.abort_with_status(rpc_status.to_status(status))

    return grpc.unary_unary_rpc_method_handler(handle, getattr(kind, "deserialize", None) or kind.FromString)


class _Rest(BaseHTTPRequestHandler):
    def do_GET(self):
        cloud = self.server.cloud
        request = AccessSecretVersionRequest(name=self.path.removeprefix("/v1/").removesuffix(":access"))
        try:
            reply = cloud.serve("AccessSecretVersion", cloud.services[-1].AccessSecretVersion, request, self.headers)
            status, body = 200, {"payload": {"data": base64.b64encode(reply.payload.data).decode()}}
        except Failure as failure:
            status, body = _HTTP_STATUS.get(failure.code, 503), {"error": {"status": failure.code}}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
