---
- name: Converge
  ansible.builtin.import_playbook: binabik.brain.site
