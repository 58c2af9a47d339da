---
# ansible-playbook -i inventories/example binabik.brain.site --ask-vault-pass --check --diff
brain_hosts:
  hosts:
    lab1:
      # Any account that can use sudo. Once the host is prepared, it no longer needs to.
      ansible_host: lab1.example.ts.net
      ansible_user: ops
      brain_instances:
        # Served at https://lab1.example.ts.net/. With hold, it restarts only when named: -e brain_only=main
        - {name: main, robot: rap-1, primary: true, hold: true}
        # A customer's brain. It gets its own keys, memory token, network and folders.
        - name: acme
          robot: rap-2.example.ts.net
          customer: acme
        - {name: scratch, robot: rap-1, models: false}
      brain_instance_secrets:
        acme:
          ANTHROPIC_API_KEY: "{{ vault_acme_anthropic_key }}"
          GROQ_API_KEY: "{{ vault_acme_groq_key }}"
