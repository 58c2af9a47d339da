---
- name: Offboard a customer
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    # Hosts share the secret stores and the backup repository, so they take turns.
    - name: Stop their brains, revoke their access, and delete their data
      binabik.brain.brain_offboard:
      register: offboard_result
      throttle: 1

    - name: Write the receipt
      binabik.brain.brain_offboard:
        receipt_of: offboard_result
      run_once: true  # noqa: run-once[task] One receipt covers every host.
