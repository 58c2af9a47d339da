---
- name: Deploy brain hosts
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    # A prepared host needs nothing else, and so costs one module call.
    - name: Deploy, or find the missing prerequisites
      binabik.brain.brain_host:
        report_lacks: true
      register: brains_result

    - name: Install missing prerequisites and deploy
      ansible.builtin.include_tasks: tasks/prepare_and_deploy.yml
      when: brains_result.lacks | length > 0

- name: Deploy the companion memory systems
  ansible.builtin.import_playbook: companions/site.yml
