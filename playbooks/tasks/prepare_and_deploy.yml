---
- name: Refuse a second copy of a brain that waits to be moved here
  ansible.builtin.include_tasks: ../moving/find.yml
  vars:
    move_step: refuse
  when: groups.brain_hosts | length > 1 and ('move' in brains_result.lacks or 'host' in brains_result.lacks)

- name: Prepare the machine
  ansible.builtin.include_role:
    name: binabik.brain.host
  when: "'host' in brains_result.lacks"

- name: Provision identities
  ansible.builtin.include_role:
    name: binabik.brain.identity
  when: "'identity' in brains_result.lacks or 'host' in brains_result.lacks"

- name: Build missing images
  ansible.builtin.include_role:
    name: binabik.brain.image
  vars:
    image_only_lacking: true
  when: brain_sources | default(none) is not none

- name: Deploy the brains
  ansible.builtin.include_role:
    name: binabik.brain.brains

- name: Retire the credentials that no brain uses now
  ansible.builtin.include_role:
    name: binabik.brain.identity
    tasks_from: retire
  when: identity_result.unfinished | default(false) and not ansible_check_mode
