---
# Where the role needed root anyway, the commands also go into /usr/local/bin.
- name: Install brainctl and provision-identity
  binabik.brain.brain_commands:
    user: "{{ host_preparation.user }}"
  become: "{{ true if host_preparation.needs_root and not ansible_check_mode else omit }}"
  become_user: "{{ 'root' if host_preparation.needs_root else omit }}"
  when: host_directories
