"""The companion systems by name, and the words that ask `rotate` for their secrets."""

from __future__ import annotations

V42, AGENTIBRAIN = "brain_v42", "agentibrain"
SYSTEMS = (V42, AGENTIBRAIN)

V42_CLIENTS, V42_PASSWORDS, AGENTIBRAIN_SECRETS = "brain_v42_clients", "brain_v42_passwords", "agentibrain_secrets"
KINDS = (V42_CLIENTS, V42_PASSWORDS, AGENTIBRAIN_SECRETS)
