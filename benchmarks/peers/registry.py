"""The peers, by name."""

from .bare import BareApi
from .compose import Compose, ComposePlaybook
from .pyinfra import Pyinfra
from .stock import Stock
from .tool import Tool

PEERS: dict[str, type[Tool]] = {peer.name: peer for peer in (Compose, BareApi, Pyinfra, ComposePlaybook, Stock)}
