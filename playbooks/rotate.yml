---
- name: Rotate credentials and secrets
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    - name: Check the request, and replace provider keys in the store
      binabik.brain.brain_rotation:
      run_once: true  # noqa: run-once[task] Hosts share the store.
      register: rotation

    - name: Look for copies of the replaced provider keys
      binabik.brain.brain_identity:
        find_copies: "{{ rotation.provider_keys }}"
      when: rotation.provider_keys | length > 0

    - name: Rotate identity credentials
      binabik.brain.brain_identity:
        rotate: true
      when: rotation.identities

    - name: Rotate the host's own secrets
      ansible.builtin.include_role:
        name: binabik.brain.rekey
      vars:
        brain_rotate_secrets: "{{ rotation.host_secrets }}"
      when: rotation.host_secrets | length > 0

- name: Rotate the secrets of the companion memory systems
  ansible.builtin.import_playbook: companions/rotate.yml
