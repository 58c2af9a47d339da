---
- name: Restore brain hosts
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    - name: Restore the archive, or learn that the host is not prepared
      binabik.brain.brain_restore:
        report_lacks: true
      register: restore_result
      when: brain_restore_system is not defined

    - name: Prepare a new machine
      ansible.builtin.include_role:
        name: binabik.brain.host
      when: restore_result.lacks | default({}) is truthy

    - name: Restore the archive onto it
      binabik.brain.brain_restore:
      when: restore_result.lacks | default({}) is truthy and not ansible_check_mode

- name: Restore a companion memory system
  ansible.builtin.import_playbook: companions/restore.yml
