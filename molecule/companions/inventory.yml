---
all:
  vars:
    ansible_ssh_common_args: -F {{ (lab_project ~ '/.cache/lab/companions/ssh_config') | quote }}
    lab_output: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/output"
    brain_settle_time: 0.2
    brain_v42_image: binabik-standin-v42-1:lab
    brain_v42_postgres_image: binabik-standin-postgres:lab
    brain_v42_clients: [laptop]
    brain_v42_secret_env: {GITHUB_APP: canary-of-v42}
    agentibrain_api_image: binabik-standin-api-1:lab
    agentibrain_ops_image: binabik-standin-ops-1:lab
    agentibrain_amygdala: true
    agentibrain_redis_image: binabik-standin-redis:lab
    agentibrain_secret_env: {CLICKHOUSE_URL: canary-of-the-kernel}
    agentibrain_url: http://127.0.0.1:8103
    lab_mcp_key: canary-of-the-mcp-server
    lab_upgrade:
      brain_v42_image: binabik-standin-v42-2:lab
      agentibrain_api_image: binabik-standin-api-2:lab
      agentibrain_ops_image: binabik-standin-ops-2:lab
  hosts:
    # Both systems, beside a brain that attaches the kernel's MCP server.
    old:
      lab:
        images:
          binabik-brain:latest: {standin: brain, env: {STANDIN_RETRY: "1"}}
          binabik-brain-memory:latest: {standin: memory}
      brain_v42_jobs: {session_sweep: dry}
      agentibrain_mcp: {image: "binabik-standin-mcp:lab", key: "{{ lab_mcp_key }}", brains: true}
      brain_instances: [{name: main, robot_id: rap-1, manifest: kernel, models: false}]
      brain_instance_secrets:
        main: {AGENTIBRAIN_MCP_KEY: "{{ lab_mcp_key }}"}
      brain_manifests:
        kernel:
          servers:
            - {name: agentibrain, url: "http://host.docker.internal:8104/sse", header: "x-api-key: ${AGENTIBRAIN_MCP_KEY}"}
    # A client of the feed, with no brains. With moved.ini, both systems move here.
    new:
      lab: {}
brain_hosts:
  hosts: {old: }
brain_v42_hosts:
  hosts: {old: }
agentibrain_hosts:
  hosts: {old: }
agentibrain_clients:
  hosts: {new: }
