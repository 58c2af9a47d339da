---
- name: Back up the companion memory systems
  hosts: "{{ ['brain_v42_hosts', 'agentibrain_hosts'] | select('in', groups) | list or '!all' }}"
  gather_facts: false
  tasks:
    - name: Back up each system, whether or not the other fails
      when: brain_only is not defined
      block:
        - name: Back up brain-v42
          binabik.brain.companion_backup:
            system: brain_v42
          when: "'brain_v42_hosts' in group_names"

      always:
        - name: Back up agentibrain
          binabik.brain.companion_backup:
            system: agentibrain
          when: "'agentibrain_hosts' in group_names"
