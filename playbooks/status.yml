---
- name: Probe brain hosts
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    - name: Report on each host
      block:
        - name: Probe the brains
          binabik.brain.brain_host_info:
          register: brains_status

      always:
        - name: Save the status on the controller
          ansible.builtin.copy:
            content: "{{ brains_status.status | default({'error': brains_status.msg}) | to_nice_json }}\n"
            dest: "{{ brain_status_directory }}/{{ inventory_hostname }}.json"
            mode: "0644"
          delegate_to: localhost
          become: false
          when: brain_status_directory is defined

- name: Probe the companion memory systems
  ansible.builtin.import_playbook: companions/status.yml
