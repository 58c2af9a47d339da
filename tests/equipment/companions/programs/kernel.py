"""Stand-ins for the services of the agentibrain kernel."""

import argparse
import json
import os
import shutil
import sys
import time
import uuid
from pathlib import Path

from standins import lifecycle
from standins.wire import background, die, switch

from .common import query, redis, serve

VAULT = Path("/vault")
FEED = VAULT / "brain-feed"


def handle_api(exchange):
    if exchange.route == "GET /health":
        return exchange.reply(200, {"status": "ok", "service": "brain-api", "vault_mounted": VAULT.is_dir()})
    token, bearer = os.environ.get("KB_ROUTER_TOKEN"), exchange.headers.get("authorization")
    # Like the real one, it is open without a token.
    if token and not switch("OPEN") and bearer != f"Bearer {token}":
        return exchange.reply(401, {"detail": "invalid token" if bearer else "missing bearer token"})
    name = uuid.uuid4().hex
    if exchange.route == "POST /tick":
        (FEED / "ticks/requested").mkdir(exist_ok=True)
        request = {"job_id": name, "dry_run": False, "no_ai": False, "status": "pending", **exchange.body}
        (FEED / f"ticks/requested/{name}.json").write_text(json.dumps(request))
        return exchange.reply(202, request)
    if exchange.route.startswith("GET /tick/"):
        (request,) = FEED.glob(f"ticks/*/{exchange.route.rpartition('/')[2]}.json")
        status = request.parent.name.replace("requested", "pending")
        return exchange.reply(200, {**json.loads(request.read_text()), "status": status})
    if exchange.route == "GET /signal":
        return exchange.reply(200, {"active": (FEED / "amygdala-active.md").exists(), "content": "urgent"})
    if exchange.route == "POST /marker":
        # The real API takes `content`, as agentihooks sends it. `text` is shorthand for the tests.
        (marker := VAULT / f"raw/inbox/{name}.marker").write_text(exchange.body.get("content") or exchange.body["text"])
        marker.chmod(0o600)
        return exchange.reply(201, {})
    markers = sorted(path.read_text() for path in VAULT.glob("raw/inbox/*.marker"))
    return exchange.reply(200, {"hot_arcs": markers, "active": (FEED / "amygdala-active.md").exists()})


def api():
    if switch("WRECK"):
        shutil.rmtree(VAULT / "raw/inbox", ignore_errors=True)
    lifecycle.boot()
    serve(8080, handle_api)


def tick():
    parser = argparse.ArgumentParser()
    for option in ("--vault", "--brain-feed"):
        parser.add_argument(option, type=Path, required=True)
    parser.add_argument("--source")
    parser.add_argument("--no-ai", action="store_true")
    parser.add_argument("--dry-run", action="store_true")
    given = parser.parse_args()
    if not given.no_ai and not os.environ.get("INFERENCE_URL"):
        raise ValueError("INFERENCE_URL is not set")
    if switch("BROKEN") or (given.vault / "poison").exists():
        sys.exit("KeyError: 'heat'")
    began = time.time()
    if (slow := given.vault / "slow").exists():
        time.sleep(float(slow.read_text()))
    if given.dry_run:
        return
    verifier = os.environ.get("BRAIN_VERIFIER_ENABLED", "true")
    with (given.vault / "ticks.log").open("a") as log:
        facts = {"began": began, "ended": time.time(), "source": given.source, "no_ai": given.no_ai}
        print(json.dumps({**facts, "verifier": verifier}), file=log)
    (given.brain_feed / "hot-arcs.md").write_text("# Hot arcs\n")


def embed():
    """The tick's two indexing programs only have to be called."""
    (VAULT / "indexed").touch()


def amygdala():
    def watch():
        while not redis("XRANGE", "events:host", "-", "+").strip():
            time.sleep(0.3)
        (FEED / "amygdala-active.md").write_text("urgent\n")

    lifecycle.boot()
    if "--continuous" not in sys.argv or not os.environ["REDIS_URL"].endswith("/11") or "PONG" not in redis("PING"):
        die("amygdala needs --continuous, and database 11 of a Redis")
    background(watch)
    lifecycle.run_until_stopped()
    os._exit(0)


def mcp():
    def handle(exchange):
        key = os.environ.get("MCP_PROXY_API_KEY")
        if exchange.route == "GET /ping":
            return exchange.reply(200, "pong")
        return exchange.reply(401, {}) if key and exchange.headers.get("x-api-key") != key else exchange.stream()

    lifecycle.boot()
    if not (os.environ.get("BRAIN_API_URL") and os.environ.get("KB_ROUTER_TOKEN")):
        die("it needs the API's URL and token")
    serve(8080, handle)


def embeddings():
    lifecycle.boot()
    if not (os.environ.get("API_KEYS") and os.environ.get("LLM_API_BASE")):
        die("it needs API_KEYS and LLM_API_BASE")
    query("CREATE EXTENSION IF NOT EXISTS vector; CREATE TABLE IF NOT EXISTS content_embeddings (embedding vector(3))")
    serve(8080, lambda exchange: exchange.reply(200, {"rows": len(query("SELECT 1 FROM content_embeddings"))}))


def keeper():
    lifecycle.boot()
    if not (os.environ.get("AGENTICORE_API_KEYS") and os.environ.get("ANTHROPIC_API_KEY")):
        die("it needs a key of its own, and one for the model")
    serve(int(os.environ["AGENTICORE_PORT"]), lambda exchange: exchange.reply(200, {}))
