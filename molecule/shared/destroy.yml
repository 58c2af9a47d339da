---
- name: Destroy the hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the scenario's containers
      ansible.builtin.command:
        argv: "{{ lab_command + ['destroy', lab_scenario] }}"
        chdir: "{{ lab_project }}"
      changed_when: true
