---
# Sets `seen`, and keeps the one before as `before`. look.py says what they hold.
- name: Look at {{ host | default('old') }}
  ansible.builtin.command:
    argv: [python3, "-", "{{ first | default('') }}"]
    stdin: "{{ lookup('ansible.builtin.file', lab_project ~ '/molecule/companions/look.py') }}"
  delegate_to: "{{ host | default('old') }}"
  register: look
  changed_when: first is defined

- name: Keep the answer
  ansible.builtin.set_fact:
    before: "{{ seen | default({}) }}"
    seen: "{{ look.stdout | from_json }}"
    secrets: "{{ secrets | default([]) + (look.stdout | from_json).secrets }}"
