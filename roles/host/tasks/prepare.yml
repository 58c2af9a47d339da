---
- name: Install missing prerequisites
  diff: false
  module_defaults:
    binabik.brain.brain_host_setup:
      packages: "{{ host_packages + (['restic'] if brain_backup_repository | default('') else []) }}"
      builds: "{{ brain_sources | default({}) is truthy }}"
      directories: "{{ host_directories }}"
      local: "{{ ansible_connection in ['local', 'ansible.builtin.local'] }}"
  block:
    - name: Prepare the host without root, if possible
      binabik.brain.brain_host_setup:
      register: host_preparation

    - name: Prepare the host as root
      binabik.brain.brain_host_setup:
        user: "{{ host_preparation.user }}"
        session_access: "{{ host_preparation.session_access }}"
      become: true
      become_user: root
      when: host_preparation.needs_root and not ansible_check_mode

- name: Install the commands
  ansible.builtin.import_tasks: brainctl.yml
