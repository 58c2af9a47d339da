---
- name: Probe the companion memory systems
  hosts: "{{ ['brain_v42_hosts', 'agentibrain_hosts'] | select('in', groups) | list or '!all' }}"
  gather_facts: false
  tasks:
    - name: Report on each host
      when: brain_only is not defined
      block:
        - name: Probe the systems
          binabik.brain.companion_info:
            systems: "{{ group_names | intersect(['brain_v42_hosts', 'agentibrain_hosts']) | map('replace', '_hosts', '') | sort }}"
          register: companions_status

      always:
        - name: Save the status on the controller
          ansible.builtin.copy:
            content: "{{ companions_status.status | default({'error': companions_status.msg}) | to_nice_json }}\n"
            dest: "{{ brain_status_directory }}/{{ inventory_hostname }}.companions.json"
            mode: "0644"
          delegate_to: localhost
          become: false
          when: brain_status_directory is defined
