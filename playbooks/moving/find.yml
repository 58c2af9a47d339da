---
- name: Ask every host which brains it has
  binabik.brain.brain_move:
    step: survey
  delegate_to: "{{ item }}"
  loop: "{{ groups.brain_hosts }}"
  run_once: true  # noqa: run-once[task] The answers are the same for every host.
  register: move_surveys

- name: Find the brains that wait to be moved here
  binabik.brain.brain_move:
    step: "{{ move_step | default('find') }}"
    surveys: "{{ move_surveys.results }}"
  register: move_found
