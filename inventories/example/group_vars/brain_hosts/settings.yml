---
ansible_pipelining: true

brain_image: registry.example.com/binabik-brain:1.4.2
brain_memory:
  image: registry.example.com/binabik-brain-memory:1.1.0

brain_env:
  SKILL_LIBRARY_VISIBLE: grasp,place

# Define the vault_ variables with: ansible-vault create inventories/example/group_vars/brain_hosts/vault.yml
brain_secret_env:
  ANTHROPIC_API_KEY: "{{ vault_anthropic_key }}"
  GROQ_API_KEY: "{{ vault_groq_key }}"
