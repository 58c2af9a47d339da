---
- name: Create the hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start a container for each host, and its robots
      ansible.builtin.command:
        argv: "{{ lab_command + ['create', lab_scenario] }}"
        chdir: "{{ lab_project }}"
        stdin: "{{ dict(groups.brain_hosts | zip(groups.brain_hosts | map('extract', hostvars, 'lab'))) | to_json }}"
      changed_when: true
