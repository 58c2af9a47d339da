---
- name: Deploy brain-v42 if the host has its prerequisites
  binabik.brain.brain_v42:
    report_lacks: true
  register: brain_v42_result

- name: Install on a new machine
  ansible.builtin.include_tasks: new_host.yml
  when: brain_v42_result.lacks is truthy

- name: Install or remove the timers of its jobs as root
  binabik.brain.brain_v42:
    user: "{{ brain_v42_result.user }}"
  become: true
  become_user: root
  when: brain_v42_result.needs_root | default(false)
