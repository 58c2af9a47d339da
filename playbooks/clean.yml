---
- name: List what takes space, and delete what is selected
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    - name: List or delete unused data, archives, images and volumes
      binabik.brain.brain_clean:
        archives: "{{ brain_backup_directory | default(omit) }}"
