"""Options that the Infisical modules share."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - Python 3.10 or later
options:
  url:
    description: The server or cloud region, such as V(https://eu.infisical.com). Plain http works on loopback only.
    type: str
    required: true
  project:
    description: The project's id or slug.
    type: str
    required: true
    aliases: [project_id]
  environment:
    description: The environment's slug. Secrets are in its root folder.
    type: str
    default: prod
    aliases: [env_slug]
  token:
    description: The operator's access token. With no authority in the options, E(INFISICAL_TOKEN) is used.
    type: str
  client_id:
    description:
      - The Universal Auth client id of a machine identity to act as, in place of O(token).
      - With no authority in the options, E(INFISICAL_UNIVERSAL_AUTH_CLIENT_ID) is used.
    type: str
    aliases: [universal_auth_client_id]
  client_secret:
    description: Its client secret. With no authority in the options, E(INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET) is used.
    type: str
    aliases: [universal_auth_client_secret]
"""
