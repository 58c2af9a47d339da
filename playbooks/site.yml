---
- name: Stand up brain hosts
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    # A prepared host needs nothing else, and so costs one module call.
    - name: Converge the host, or learn what it lacks
      binabik.brain.brain_host:
        report_lacks: true
      register: brains_result

    - name: Supply what it lacks, and converge it
      ansible.builtin.include_tasks: tasks/supply.yml
      when: brains_result.lacks | length > 0

- name: Stand up the companion memory systems
  ansible.builtin.import_playbook: companions/site.yml
