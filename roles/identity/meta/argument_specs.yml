---
argument_specs:
  main:
    short_description: Give each brain its own identity in a secret store
    version_added: 0.1.0
    description:
      - Provisions each C(identity) in C(brain_instances), writes its credential and secrets file on the host, and writes
        the declared provider keys to the store. It restarts nothing; the C(brains) role does that.
      - Without an operator token it does nothing.
    options:
      brain_operator_token:
        description: The operator's Google access token. Defaults to E(BINABIK_OPERATOR_TOKEN) on the controller.
        type: raw
      brain_infisical_auth:
        description: The operator's Infisical C(token), or C(client_id) and C(client_secret).
        type: raw
      brain_identity_take_over:
        description: Instances whose account is to be taken from the host that owns it.
        type: raw
      brain_store_secrets:
        description: Provider keys, each with a C(key), a C(value), and one of C(robot), C(site) and C(company).
        type: raw
      brain_store_grace_days:
        description: How long a replaced version of a provider key stays enabled.
        type: raw
  retire:
    short_description: Retire the credentials and accounts that the converged brains no longer use
    version_added: 0.1.0
    options: {}
