---
# The old host acts only on the new host's final answer, so the brain never runs on both.
- name: Settle the move
  block:
    - name: Learn whether the brain has arrived, and if not, clear the new host
      binabik.brain.brain_move:
        step: close_arrival
        move: "{{ move_item }}"
      delegate_to: "{{ move_item.destination }}"
      register: move_answer

    - name: Remove the brain from the old host, or put it back there
      binabik.brain.brain_move:
        step: close_departure
        move: "{{ move_item }}"
        arrived: "{{ move_answer.arrived }}"
      delegate_to: "{{ move_item.source }}"
