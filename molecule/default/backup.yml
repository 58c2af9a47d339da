---
- name: Back up both hosts, lab1 with no root at all and lab2 through become
  hosts: localhost
  gather_facts: false
  vars:
    fetched: "{{ lab_project }}/.cache/lab/default/fetched"
  tasks:
    - name: Back up and fetch
      ansible.builtin.command:
        argv: "{{ lab_playbook + ['binabik.brain.backup', '-vvv', '-e', options | to_json] }}"
      vars:
        options: {brain_backup_secrets: true, brain_backup_fetch_to: "{{ fetched }}"}
      register: backup
      changed_when: true

    - name: Each archive arrived, and no part of one was printed
      ansible.builtin.assert:
        that:
          - query('fileglob', fetched ~ '/lab?-*.tar') | length == 2
          - "'canary-in-brain-env' not in backup.stdout + backup.stderr"
          - ('backup.js' | b64encode) not in backup.stdout + backup.stderr
        quiet: true

- name: Restore lab1's brain on lab1 itself and on lab2
  hosts: brain_hosts
  gather_facts: false
  vars:
    archive: "{{ lookup('fileglob', lab_project ~ '/.cache/lab/default/fetched/lab1-*.tar') }}"
  tasks:
    - name: Write rows that the backup lacks
      ansible.builtin.import_tasks: ../shared/observe.yml
      vars:
        observe_arguments: [main, '{"count": 7}']

    - name: Restore
      binabik.brain.brain_restore:
        restore_upload: "{{ archive }}"
        taken_on: lab1
        restore_from: lab1
        only: [main]

    - name: Observe the host
      ansible.builtin.import_tasks: ../shared/observe.yml
      vars:
        observe_arguments: []

    - name: The brain serves the rows of the backup
      ansible.builtin.assert:
        that: observed.main.ready and observed.main.rows == 25
        fail_msg: "{{ observed | to_json }}"
        quiet: true
