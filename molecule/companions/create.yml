---
- name: Create the hosts, of which only one is a brain host
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start a container for each host
      ansible.builtin.command:
        argv: "{{ lab_command + ['create', lab_scenario] }}"
        chdir: "{{ lab_project }}"
        stdin: "{{ {'old': hostvars.old.lab, 'new': hostvars.new.lab} | to_json }}"
      changed_when: true

    - name: Give them the stand-in images
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.equipment.companions.images, --lab, "{{ lab_scenario }}", old, new]
        chdir: "{{ lab_project }}"
      changed_when: true

    - name: Forget the output of earlier runs
      ansible.builtin.file:
        path: "{{ lab_output }}"
        state: absent
