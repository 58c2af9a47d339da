---
- name: Probe brain hosts
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    # A host that failed here would miss the companions' play, so the last play fails it.
    - name: Probe the brains
      binabik.brain.brain_host_info:
      register: brains_result
      failed_when: false
      ignore_unreachable: true

    - name: Show the whole fleet
      binabik.brain.brain_fleet_info:
        registered: brains_result
        table: "{{ brain_status_format | default('table') != 'json' }}"
      register: fleet_result
      run_once: true  # noqa: run-once[task] It looks at every host.

    - name: Save the status on the controller
      ansible.builtin.copy:
        content: "{{ fleet_result.fleet.hosts[inventory_hostname] | to_nice_json }}\n"
        dest: "{{ brain_status_directory }}/{{ inventory_hostname }}.json"
        mode: "0644"
      delegate_to: localhost
      become: false
      when: brain_status_directory is defined

- name: Probe the companion memory systems
  ansible.builtin.import_playbook: companions/status.yml

- name: Report failures
  ansible.builtin.import_playbook: shared/verdict.yml
