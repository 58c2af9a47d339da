---
- name: A repository behind SSH never waits for an answer
  hosts: host2
  gather_facts: false
  tasks:
    # Without pipelining the module has a terminal, where ssh would ask about the host's own unknown key.
    - name: Update from the host's own SSH server
      ansible.builtin.command:
        argv: "{{ lab_playbook + ['binabik.brain.update', '--limit=host2', '-e', variables] }}"
      vars:
        variables: ansible_pipelining=false lab_kit_url=ops@127.0.0.1:forge/robot-mcp-kit
      delegate_to: localhost
      register: update
      changed_when: false
      failed_when: update.rc == 0

    - name: The error is ssh's own and not a timeout, and says what to do
      ansible.builtin.assert:
        that:
          - "'Host key verification failed' in update.stdout + update.stderr"
          - "'known_hosts of ops' in update.stdout + update.stderr"
        fail_msg: "{{ update.stdout }} {{ update.stderr }}"
        quiet: true
