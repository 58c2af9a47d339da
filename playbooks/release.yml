---
- name: End a hold
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    - name: Release the brains in brain_only, or the whole host
      binabik.brain.brain_hold:
        state: released
