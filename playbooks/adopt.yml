---
- name: Take over hosts that the old brainctl set up
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
        allow_unlisted: true
      run_once: true  # noqa: run-once[task] It looks at every host.

    # The inventory need not list the brains yet, so only the hosts can show that a name is unknown.
    - name: List the containers' names, to check brain_only against them
      binabik.brain.brain_adopt:
      vars:
        adopt_names_only: true
      check_mode: true
      register: adopt_look
      when: ansible_play_hosts | map('extract', hostvars) | selectattr('brain_only', 'defined') | length > 0

    - name: Adopt the containers, and write the host's variables
      binabik.brain.brain_adopt:
      vars:
        adopt_known: >-
          {{ ansible_play_hosts_all | map('extract', hostvars) | map(attribute='adopt_look.names', default=[]) | flatten }}
      register: adopt_result

    # The old script ignores the host's lock and wipes Tailscale Serve.
    - name: Install brainctl, and make the old path run it
      binabik.brain.brain_commands:
        root: "{{ adopt_result.settings.root | default(omit) }}"
        shared: "{{ adopt_result.settings.shared | default(omit) }}"
      when: adopt_result.settings.instances | length > 0
