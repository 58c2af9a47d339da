---
- name: The commands work for an account without root, on a host without Ansible
  hosts: lab1
  gather_facts: false
  tasks:
    - name: List the brains
      ansible.builtin.command: sh -lc 'brainctl ls --json'
      register: listing
      changed_when: false

    - name: Remember the containers
      ansible.builtin.command: docker inspect --format {% raw %}'{{ .Id }}'{% endraw %} brain-main brain-second
      register: ids
      changed_when: false

    - name: Restart one
      ansible.builtin.command: sh -lc 'brainctl restart second'
      changed_when: true

    - name: Ask for what needs Google's libraries
      ansible.builtin.command: sh -lc 'brainctl provision second --project-id acme-dev --url http://127.0.0.1:9'
      register: provision
      changed_when: false
      failed_when: provision.rc != 1 or 'pip install' not in provision.stderr

    - name: Observe the host
      ansible.builtin.import_tasks: ../shared/observe.yml

    - name: Compare
      ansible.builtin.assert:
        that:
          - (listing.stdout | from_json).instances.main.state == 'running'
          - (listing.stdout | from_json).instances.second.state == 'running'
          - observed.main.id == ids.stdout_lines[0]
          - observed.second.id != ids.stdout_lines[1] and observed.second.ready
        fail_msg: "{{ listing.stdout }} {{ observed }}"
        quiet: true

    - name: Status finds every brain alive
      ansible.builtin.command:
        argv: "{{ lab_playbook + ['binabik.brain.status', '--limit=lab1', '-e', 'brain_status_fail_on=degraded'] }}"
      delegate_to: localhost
      changed_when: false
