---
- name: Queue rows that only a graceful stop saves
  hosts: lab1
  gather_facts: false
  vars:
    observe_arguments: [main, '{"count": 25, "queued": true}']
  tasks:
    - name: Write to the brain
      ansible.builtin.import_tasks: ../shared/observe.yml

- name: Reboot
  ansible.builtin.import_playbook: ../shared/reboot.yml

- name: Start the engine on the host that has no init system to do so
  hosts: lab2
  gather_facts: false
  roles:
    - binabik.brain.host
