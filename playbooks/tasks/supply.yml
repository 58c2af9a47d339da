---
- name: Prepare the machine
  ansible.builtin.include_role:
    name: binabik.brain.host
  when: "'host' in brains_result.lacks"

- name: Run the brains
  ansible.builtin.include_role:
    name: binabik.brain.brains
