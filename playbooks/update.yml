---
- name: Check the settings of all hosts
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

- name: Update brain hosts in batches
  hosts: brain_hosts
  gather_facts: false
  serial: "{{ brain_batch | default(1) }}"
  any_errors_fatal: true
  tasks:
    - name: Stop unless every earlier host is done
      binabik.brain.brain_rollout:
      run_once: true  # noqa: run-once[task] It is the same for the whole batch.

    - name: Update the builder, and push for the other hosts
      binabik.brain.brain_update:
      when: brain_sources.builder | default('') == inventory_hostname
      register: image_result

    - name: Pull, build and recreate the brains
      binabik.brain.brain_update:
      when: brain_sources.builder | default('') != inventory_hostname
