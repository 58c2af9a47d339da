---
- name: Give this machine a Docker engine
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    host_directories: false
    brain_tailscale_socket: ""
  roles:
    - binabik.brain.host
