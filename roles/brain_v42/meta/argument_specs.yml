---
argument_specs:
  main:
    short_description: Install or upgrade brain-v42
    version_added: 0.1.0
    description:
      - The module checks these variables, and reports all faults at once. C(docs/companions.md) has the details.
    options:
      brain_v42_state:
        description: absent removes the containers and keeps the data.
        type: raw
      brain_v42_bind:
        description: An address for other machines, beside loopback.
        type: raw
      brain_v42_image:
        description: The brain-v42 image, pinned. Required.
        type: raw
      brain_v42_postgres_image:
        description: PostgreSQL with pgvector.
        type: raw
      brain_v42_port:
        description: The MCP server's host port.
        type: raw
      brain_v42_allowed_hosts:
        description: Further Host headers to accept.
        type: raw
      brain_v42_clients:
        description: Who gets a credential.
        type: raw
      brain_v42_rotate_clients:
        description: Narrows a rotation to these clients.
        type: raw
      brain_v42_graph:
        description: Run Neo4j, and project the graph into it.
        type: raw
      brain_v42_neo4j_image:
        description: Neo4j.
        type: raw
      brain_v42_metrics:
        description: Run the metrics server, on loopback.
        type: raw
      brain_v42_metrics_port:
        description: Its host port.
        type: raw
      brain_v42_embeddings:
        description: An embedding service.
        type: raw
      brain_v42_reranker:
        description: A reranking service.
        type: raw
      brain_v42_env:
        description: Further plain variables for the servers.
        type: raw
      brain_v42_secret_env:
        description: Further secret ones.
        type: raw
