---
- name: Rotate credentials and secrets
  hosts: brain_hosts
  gather_facts: false
  vars:
    # New credentials and new host secrets then share one recreate.
    rotate_together: "{{ rotation.identities and rotation.host_secrets | length > 0 }}"
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    - name: Check the request
      binabik.brain.brain_rotation:
      run_once: true  # noqa: run-once[task] It looks at every host.
      register: rotation

    # Trouble with a secret store must not keep the host's own secrets from being replaced. The last task fails for it.
    - name: Rotate identity credentials
      binabik.brain.brain_identity:
        rotate: true
        part: "{{ 'before_deploy' if rotate_together else omit }}"
      register: identity_rotation
      ignore_errors: "{{ rotate_together }}"
      when: rotation.identities

    # Only now, or a leaked credential could read the new keys.
    - name: Replace provider keys in the secret stores
      binabik.brain.brain_rotation:
        write: true
      run_once: true  # noqa: run-once[task] Hosts share the secret stores.
      register: new_keys
      ignore_errors: "{{ rotate_together }}"
      when:
        - rotation.writes_keys
        # Ansible has dropped the hosts that failed or did not answer.
        - not rotation.identities or ansible_play_hosts | length == ansible_play_hosts_all | length
        - ansible_play_hosts | map('extract', hostvars, 'identity_rotation') | select('failed') | list | length == 0

    - name: Record the changed provider keys in the journal
      binabik.brain.brain_identity:
        rotate: true
        journal: "{{ new_keys.journal[inventory_hostname] }}"
      when: inventory_hostname in new_keys.journal | default({})

    - name: Look for copies of the replaced provider keys
      binabik.brain.brain_identity:
        find_copies: "{{ new_keys.provider_keys }}"
      when: new_keys.provider_keys | default([]) | length > 0

    - name: Rotate the host's own secrets, and retire the old credentials
      when: rotation.host_secrets | length > 0
      block:
        - name: Rotate the host's own secrets
          ansible.builtin.include_role:
            name: binabik.brain.rekey
          vars:
            brain_rotate_secrets: "{{ rotation.host_secrets }}"
      always:
        - name: Disable the old credentials, and check that nothing leaked still works
          binabik.brain.brain_identity:
            rotate: true
            part: after_deploy
          when: rotate_together and identity_rotation is succeeded and not ansible_check_mode

    - name: Fail for what the secret stores did not do
      ansible.builtin.fail:
        msg: "{{ identity_rotation.msg if identity_rotation is failed else new_keys.msg }}"
      when: identity_rotation is failed or new_keys is failed

- name: Rotate the secrets of the companion memory systems
  ansible.builtin.import_playbook: companions/rotate.yml
