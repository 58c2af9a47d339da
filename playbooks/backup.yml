---
- name: Back up brain hosts
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    # A host that failed here would miss the companions' play, so the last play fails it.
    - name: Write an archive while the brains run
      binabik.brain.brain_backup:
      register: brains_result
      failed_when: false
      ignore_unreachable: true

- name: Back up the companion memory systems
  ansible.builtin.import_playbook: companions/backup.yml

- name: Report failures
  ansible.builtin.import_playbook: shared/verdict.yml
