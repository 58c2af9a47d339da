---
- name: Supply what the host lacks
  diff: false
  module_defaults:
    binabik.brain.brain_host_setup:
      packages: "{{ host_packages }}"
      builds: "{{ brain_sources | default({}) is truthy }}"
      directories: "{{ host_directories }}"
      local: "{{ ansible_connection in ['local', 'ansible.builtin.local'] }}"
  block:
    - name: Prepare the host, if that needs no more rights
      binabik.brain.brain_host_setup:
        settings: "{{ host_settings }}"
      register: host_survey

    - name: Prepare the host as root
      binabik.brain.brain_host_setup:
        settings: "{{ host_settings | combine({'user': host_survey.user}) }}"
        session_access: "{{ host_survey.session_access }}"
      become: true
      become_user: root
      when: host_survey.needs_root and not ansible_check_mode

- name: Say what the host lacked
  ansible.builtin.debug:
    msg: "{{ host_survey.steps }}"
  when: host_survey.steps is truthy

- name: Install the commands
  ansible.builtin.import_tasks: brainctl.yml
