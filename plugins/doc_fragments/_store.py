"""Options that the store modules share."""

from __future__ import annotations


class ModuleDocFragment:
    GOOGLE = r"""
requirements:
  - Python 3.10 or later
  - google-cloud-iam
  - google-cloud-resource-manager
  - google-cloud-secret-manager
options:
  project:
    description: The project's id. Give brains a project of their own, since each can read all its unscoped secrets.
    type: str
    required: true
  token:
    description:
      - The operator's short-lived access token, from C(gcloud auth print-access-token).
      - Defaults to E(BINABIK_OPERATOR_TOKEN). No other credential is looked for.
    type: str
  quota_project:
    description: The project to charge the calls to, where Google asks for one.
    type: str
  url:
    description: An endpoint to use for every API in place of Google's own. Plain http works on loopback only.
    type: str
"""

    INFISICAL = r"""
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

    IDENTITIES = r"""
options:
  identities:
    description:
      - The identities. Each has a C(name), a C(robot_id) (by default its name), a C(kind) (V(brain) or V(robot)) and a
        C(state) (V(present) or V(absent)).
      - Each also takes the keys of an instance's C(identity) setting, such as C(account), C(site_id), C(shared) and
        C(robot).
    type: list
    elements: dict
    required: true
  key_dir:
    description:
      - A directory, on the machine where the module runs, to keep a working credential for each identity in. It gets
        C(NAME.env), C(keys/NAME/) and C(identities.json).
      - Without it no credential is made. A credential is never returned.
    type: path
  owner:
    description:
      - The host that the accounts belong to. An account that records another is refused.
      - Required without O(key_dir), which otherwise names the machine.
    type: str
  take_over:
    description: Names of identities whose account is to be taken from its present owner.
    type: list
    elements: str
    default: []
  rotate:
    description: Replace the credentials in O(key_dir). Later runs disable the old ones, and then delete them.
    type: bool
    default: false
"""

    SECRETS = r"""
options:
  secrets:
    description:
      - The secrets; required. Each has a C(key) such as V(GROQ_API_KEY), a C(value), and one scope.
      - The scope is C(robot) or C(site) with an id, or C(company) set to V(true), which every brain can read.
      - One whose C(state) is V(absent) is deleted.
    type: list
    elements: dict
  grace_days:
    description: Where the store keeps versions, a replaced one is disabled by the first run after this many days.
    type: float
    default: 7
  overwrite:
    description: Replace a value that someone else wrote. Otherwise the run stops, in case it answered a leak.
    type: bool
    default: false
"""
