---
- name: Deploy the companion memory systems
  # Ansible warns about a group that the inventory lacks.
  hosts: "{{ ['brain_v42_hosts', 'agentibrain_hosts', 'agentibrain_clients'] | select('in', groups) | list or '!all' }}"
  gather_facts: false
  tasks:
    - name: Deploy each system, whether or not the other fails
      when: brain_only is not defined
      block:
        - name: Run brain-v42
          ansible.builtin.include_role:
            name: binabik.brain.brain_v42
          when: "'brain_v42_hosts' in group_names"

      always:
        - name: Run agentibrain
          ansible.builtin.include_role:
            name: binabik.brain.agentibrain
          when: "'agentibrain_hosts' in group_names"

    - name: Give agentibrain's clients its URL and token
      ansible.builtin.include_role:
        name: binabik.brain.agentibrain
        tasks_from: client
      when: brain_only is not defined and 'agentibrain_clients' in group_names
