---
- name: Move brains to the hosts that the inventory now gives them
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    - name: Find the moves
      ansible.builtin.import_tasks: moving/find.yml

    - name: Settle the moves of a run that was cut short
      when: move_found.open | length > 0 and not ansible_check_mode
      block:
        - name: Close each of them
          ansible.builtin.include_tasks: moving/close.yml
          loop: "{{ move_found.open }}"
          loop_control:
            loop_var: move_item
          when: inventory_hostname == ansible_play_hosts | first

        - name: Find the moves that are left
          ansible.builtin.include_tasks: moving/find.yml

    - name: Move brains to this host
      when: move_found.moves | length > 0 and not ansible_check_mode
      block:
        - name: Prepare the machine
          ansible.builtin.include_role:
            name: binabik.brain.host
          when: move_found.lacks | length > 0

        - name: Build missing images
          ansible.builtin.include_role:
            name: binabik.brain.image
          vars:
            image_only_lacking: true
          when: brain_sources | default(none) is not none

        - name: Move each brain
          ansible.builtin.include_tasks: moving/one_brain.yml
          loop: "{{ move_found.moves }}"
          loop_control:
            loop_var: move_item
