---
- name: Deploy brain hosts
  hosts: brain_hosts
  gather_facts: false
  module_defaults:
    binabik.brain.brain_host:
      wait_for_batch: "{{ ansible_play_hosts_all | length > 1 }}"
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    # A prepared host needs nothing else, and so costs one module call.
    - name: Deploy, or find the missing prerequisites
      binabik.brain.brain_host:
        report_lacks: true
        ask_other_hosts: "{{ groups.brain_hosts | length > 1 }}"
      register: brains_result

    - name: Install missing prerequisites and deploy
      ansible.builtin.include_tasks: tasks/prepare_and_deploy.yml
      when: brains_result.lacks | length > 0

    - name: Set up the backup repository and the timers
      ansible.builtin.include_role:
        name: binabik.brain.host
        tasks_from: timers
      when: brain_backup_repository is defined or brain_metrics_directory is defined

- name: Deploy the companion memory systems
  ansible.builtin.import_playbook: companions/site.yml

# It follows the work that can be done in parallel, since a batch that fails ends the whole run.
- name: Roll a new image through the hosts in batches
  # --syntax-check and --list-hosts have no hostvars.
  hosts: >-
    {{ hostvars is defined and groups.brain_hosts | default([]) | map('extract', hostvars)
       | selectattr('brains_result.awaits_batch', 'defined') | map(attribute='inventory_hostname') | list or '!all' }}
  gather_facts: false
  serial: "{{ brain_batch | default(1) }}"
  any_errors_fatal: true
  tasks:
    - name: Stop unless every earlier host is done
      binabik.brain.brain_rollout:
      run_once: true  # noqa: run-once[task] It is the same for the whole batch.

    - name: Deploy the new image
      binabik.brain.brain_host:

    - name: Retire the credentials that no brain uses now
      ansible.builtin.include_role:
        name: binabik.brain.identity
        tasks_from: retire
      when: identity_result.unfinished | default(false)

- name: Set up the robots
  hosts: "{{ 'brain_hosts' if groups.brain_robots | default([]) else '!all' }}"
  gather_facts: false
  tasks:
    - name: Give each robot its id and secrets
      ansible.builtin.include_role:
        name: binabik.brain.rekey
      vars:
        brain_rotate_secrets: []
