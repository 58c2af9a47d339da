---
# A file of its own, since a skipped task would overwrite the registered result.
- name: Install missing prerequisites
  ansible.builtin.include_role:
    name: binabik.brain.host

- name: Deploy brain-v42
  binabik.brain.brain_v42:
  register: brain_v42_result
