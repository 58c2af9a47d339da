---
- name: Return brains to an earlier image
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    # Without one host's answer, an earlier rollout could be mistaken for the latest.
    - name: Find the latest rollout
      binabik.brain.brain_rollback:
        list_changes: true
      register: image_changes
      when: brain_only is not defined
      any_errors_fatal: true

    - name: Roll back the brains that it reached, or those in brain_only
      binabik.brain.brain_rollback:
        fleet_changes: "{{ ansible_play_hosts | map('extract', hostvars, ['image_changes', 'image_changes']) | map('default', []) | flatten }}"
