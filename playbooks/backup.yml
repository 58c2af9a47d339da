---
- name: Back up brain hosts
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    - name: Write an archive while the brains run
      binabik.brain.brain_backup:

- name: Back up the companion memory systems
  ansible.builtin.import_playbook: companions/backup.yml
