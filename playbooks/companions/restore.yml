---
- name: Restore a companion memory system
  # A system that is misspelt or has no hosts must fail, and for that the play needs some host.
  hosts: "{{ '!all' if brain_restore_system is not defined else groups[brain_restore_system ~ '_hosts'] | default('all', true) }}"
  gather_facts: false
  tasks:
    - name: Check that brain_restore_system names a system with hosts
      ansible.builtin.assert:
        that: brain_restore_system ~ '_hosts' in group_names
        fail_msg: brain_restore_system must be brain_v42 or agentibrain, with a host in brain_v42_hosts or agentibrain_hosts
        quiet: true
      run_once: true  # noqa: run-once[task] It is the same for every host.

    - name: Restore the archive if the host has its prerequisites
      binabik.brain.companion_restore:
        system: "{{ brain_restore_system }}"
        report_lacks: true
      register: companion_restored

    - name: Install missing prerequisites
      ansible.builtin.include_role:
        name: binabik.brain.host
      when: companion_restored.lacks is truthy

    - name: Restore the archive onto the new host
      binabik.brain.companion_restore:
        system: "{{ brain_restore_system }}"
      when: companion_restored.lacks is truthy and not ansible_check_mode
