---
- name: Install missing prerequisites
  diff: false
  module_defaults:
    binabik.brain.brain_host_setup:
      packages: "{{ host_packages }}"
      builds: "{{ brain_sources | default({}) is truthy }}"
      directories: "{{ host_directories }}"
      local: "{{ ansible_connection in ['local', 'ansible.builtin.local'] }}"
  block:
    - name: Prepare the host without root, if possible
      binabik.brain.brain_host_setup:
        settings: "{{ host_settings }}"
      register: host_preparation

    - name: Prepare the host as root
      binabik.brain.brain_host_setup:
        settings: "{{ host_settings | combine({'user': host_preparation.user}) }}"
        session_access: "{{ host_preparation.session_access }}"
      become: true
      become_user: root
      when: host_preparation.needs_root and not ansible_check_mode

- name: Show the preparation steps
  ansible.builtin.debug:
    msg: "{{ host_preparation.steps }}"
  when: host_preparation.steps is truthy

- name: Install the commands
  ansible.builtin.import_tasks: brainctl.yml
