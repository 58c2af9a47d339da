---
- name: Try what is assumed about the images, the robots and the hosts
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    - name: Try each assumption
      binabik.brain.brain_doctor:
