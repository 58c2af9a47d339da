---
- name: Make a key for the secrets in transit
  ansible.builtin.set_fact:
    move_key: "{{ lookup('ansible.builtin.password', '/dev/null', length=48, chars='ascii_letters') }}"
  no_log: true

- name: Move the brain
  block:
    - name: Copy the data while the brain serves
      binabik.brain.brain_move:
        step: send
        move: "{{ move_item }}"
        key: "{{ move_key }}"
      delegate_to: "{{ move_item.source }}"
      register: move_sent

    - name: Check the settings on the new host, and give it the data and secrets
      binabik.brain.brain_move:
        step: receive
        move: "{{ move_item }}"
        key: "{{ move_key }}"
        belongings: "{{ move_sent.belongings }}"

    - name: Stop the brain once it is idle, and copy what has changed
      binabik.brain.brain_move:
        step: stop_and_send
        move: "{{ move_item }}"
      delegate_to: "{{ move_item.source }}"

    - name: Start the brain on the new host
      binabik.brain.brain_move:
        step: receive_and_start
        move: "{{ move_item }}"
  always:
    - name: Close the move
      ansible.builtin.import_tasks: close.yml
