---
- name: Return brains to an earlier image
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    - name: Roll back the brains in brain_only
      binabik.brain.brain_rollback:
