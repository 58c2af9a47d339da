"""Where the stand-in brain gets its keys. This runs in the image, so it has only the standard library and PyYAML."""

KEYS = (
    "OPERATOR_KEY",
    "ANTHROPIC_API_KEY",
    "GROQ_API_KEY",
    "OPENAI_API_KEY",
    "ADMIN_PASSWORD_HASH",
    "RVC_EVENT_SECRET",
    "RVC_USAGE_SECRET",
)
REFUSED, MISCONFIGURED, UNAVAILABLE = "IDENTITY REFUSED", "STORE MISCONFIGURED", "store unavailable"
_PRETENDED = {"ok": "", "refused": REFUSED, "misconfigured": MISCONFIGURED, "unavailable": UNAVAILABLE}


def read_store(environ):
    """The keys that the store gives this brain, and what went wrong, if anything."""
    if pretended := environ.get("STANDIN_STORE"):
        return {}, _PRETENDED[pretended]
    from . import store_clients

    try:
        read = getattr(store_clients, environ["BINABIK_SECRETS_BACKEND"])(environ)
        return {key: read(f"robot__{environ['ROBOT_ID']}__{key}") or read(key) for key in KEYS}, ""
    except store_clients.Refused:
        return {}, REFUSED
    except (KeyError, ValueError):
        return {}, MISCONFIGURED
    except OSError:
        return {}, UNAVAILABLE


def credentials(environ):
    """The brain's keys, and its boot line about them."""
    has_store = environ.get("BINABIK_SECRETS_BACKEND") in ("google", "infisical")
    stored, trouble = read_store(environ) if has_store else ({}, "")
    found = {key: value for key in KEYS if (value := stored.get(key) or environ.get(key))}
    from_store = sum(bool(stored.get(key)) for key in KEYS)
    absent = ", ".join(key for key in KEYS if key not in found)
    counts = (
        f"{len(found)}/{len(KEYS)} credentials ({from_store} from store, {len(found) - from_store} from environment)"
    )
    parts = [f"{environ.get('BRAIN_NAME', 'brain')}: {counts}", absent and f"absent (optional) {absent}", trouble]
    return found, " | ".join(filter(None, parts))
