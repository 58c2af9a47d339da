---
- name: Take over hosts that the old brainctl set up
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
        allow_unlisted: true
      run_once: true  # noqa: run-once[task] It looks at every host.

    - name: Adopt the containers, and write the host's variables
      binabik.brain.brain_adopt:
