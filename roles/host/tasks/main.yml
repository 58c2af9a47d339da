---
- name: Check for Python
  ansible.builtin.raw: >-
    sh -c {{ host_python_script | quote }} python.sh look {{ ansible_python_interpreter | default('python3') | quote }}
  register: host_python
  check_mode: false
  changed_when: false

- name: Install Python
  binabik.brain.brain_python:
    script: "{{ host_python_script }}"
  become: "{{ 'missing-as-root' not in host_python.stdout_lines }}"
  become_user: root
  when: "'present' not in host_python.stdout_lines"

- name: Show the plan for a host without Python
  ansible.builtin.debug:
    msg:
      - install python3
      - then, where missing, install its libraries and Docker, start the engine, and create the account and directories
  when: host_python_pending
  changed_when: true

- name: Prepare the host
  ansible.builtin.include_tasks: prepare.yml
  when: not host_python_pending
