---
argument_specs:
  main:
    short_description: Install or upgrade the agentibrain kernel
    version_added: 0.1.0
    description:
      - The module checks these variables, and reports all faults at once. C(docs/companions.md) has the details.
    options:
      agentibrain_state:
        description: absent removes the containers and keeps the data.
        type: raw
      agentibrain_bind:
        description: An address for other machines, beside loopback.
        type: raw
      agentibrain_api_image:
        description: The brain-api image, pinned. Required.
        type: raw
      agentibrain_ops_image:
        description: The brain-ops image, pinned. Required.
        type: raw
      agentibrain_port:
        description: The API's host port.
        type: raw
      agentibrain_url:
        description: "The API's URL for client machines. Default: from `bind` and `port`."
        type: raw
      agentibrain_token:
        description: "The API's token. Default: a generated one."
        type: raw
      agentibrain_vault:
        description: "The vault. Default: <shared>/agentibrain/vault."
        type: raw
      agentibrain_model:
        description: A language model. Without one, ticks run with --no-ai.
        type: raw
      agentibrain_verifier:
        description: Let ticks run the shell commands that signals in the vault hold.
        type: raw
      agentibrain_tick_timeout:
        description: Seconds after which a tick is ended.
        type: raw
      agentibrain_amygdala:
        description: Run amygdala, and Redis for it.
        type: raw
      agentibrain_redis_image:
        description: Redis.
        type: raw
      agentibrain_embeddings:
        description: Semantic search, with PostgreSQL.
        type: raw
      agentibrain_postgres_image:
        description: PostgreSQL with pgvector.
        type: raw
      agentibrain_mcp:
        description: The MCP server.
        type: raw
      agentibrain_keeper:
        description: brain-keeper.
        type: raw
      agentibrain_clickhouse:
        description: Where status counts spans.
        type: raw
      agentibrain_env:
        description: Further plain variables for the kernel's services.
        type: raw
      agentibrain_secret_env:
        description: Further secret ones.
        type: raw
      agentibrain_command:
        description: The agentibrain command on the controller.
        type: raw
  client:
    short_description: Give a machine the URL and token of the feed
    version_added: 0.1.0
    options:
      agentibrain_server:
        description: The kernel's host in the inventory. Needed only where C(agentibrain_hosts) has several.
        type: str
      agentibrain_client_directory:
        description: The directory of the C(.env) file that agentihooks reads.
        type: str
        default: ~/.agentibrain
