---
# Sets `observed`: by name, each container's id, status and image, and a brain's readiness, servers and rows.
- name: Ask the engine and the brains
  ansible.builtin.command:
    argv: "{{ ['python3', '-'] + observe_arguments | default([]) }}"
    stdin: "{{ lookup('ansible.builtin.file', lab_project ~ '/molecule/shared/observe.py') }}"
  register: observation
  changed_when: false

- name: Keep the answer
  ansible.builtin.set_fact:
    observed: "{{ observation.stdout | from_json }}"
