---
- name: Rotate the secrets of the companion memory systems
  hosts: "{{ ['brain_v42_hosts', 'agentibrain_hosts', 'agentibrain_clients'] | select('in', groups) | list or '!all' }}"
  gather_facts: false
  tasks:
    - name: Rotate each system, whether or not the other fails
      when: brain_only is not defined
      block:
        - name: Rotate the credentials or passwords of brain-v42
          binabik.brain.brain_v42:
            rotate: "{{ brain_rotate }}"
          when: "'brain_v42_hosts' in group_names and 'brain_v42_' in brain_rotate | string"

      always:
        - name: Rotate the secrets of agentibrain
          binabik.brain.agentibrain:
            rotate: "{{ brain_rotate }}"
          when: "'agentibrain_hosts' in group_names and 'agentibrain_secrets' in brain_rotate"

    - name: Give the clients the new token
      ansible.builtin.include_role:
        name: binabik.brain.agentibrain
        tasks_from: client
      when: brain_only is not defined and 'agentibrain_clients' in group_names and 'agentibrain_secrets' in brain_rotate
