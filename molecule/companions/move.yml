---
- name: Back up, restore onto a new host, and see the faults of the old one in status
  hosts: old
  gather_facts: false
  vars:
    with_new_host: ["--inventory={{ playbook_dir }}/moved.ini", -e, "{{ lab_upgrade | to_json }}"]
  tasks:
    - name: Back up
      ansible.builtin.import_tasks: tasks/run.yml
      vars:
        arguments:
          - backup
          - -e
          - "{{ lab_upgrade | combine({'brain_backup_secrets': true, 'brain_backup_fetch_to': lab_output}) | to_json }}"

    - name: Restore each system
      ansible.builtin.include_tasks: tasks/run.yml
      loop: [brain_v42, agentibrain]
      vars:
        request:
          brain_restore_system: "{{ item }}"
          brain_restore_upload: "{{ lookup('ansible.builtin.fileglob', lab_output ~ '/old-' ~ item ~ '-*.tar') }}"
        arguments: "{{ ['restore', '--limit=new', '-e', request | to_json] + with_new_host }}"

    - name: Stall the old host's ticks, and move its schema head
      ansible.builtin.import_tasks: tasks/look.yml
      vars: {first: break}

    - name: Look at the new host
      ansible.builtin.import_tasks: tasks/look.yml
      vars: {host: new}

    - name: It serves the same data to the same tokens
      ansible.builtin.assert:
        that:
          - seen.data == ['a note', 'a marker'] and seen.head == '065'
          - seen.client == before.client and seen.token == before.token
        fail_msg: "{{ seen }} {{ run.stdout_lines[-60:] }}"
        quiet: true

    - name: Ask for the status of both
      ansible.builtin.import_tasks: tasks/run.yml
      vars:
        arguments: "{{ ['status', '-e', {'brain_status_directory': lab_output} | to_json] + with_new_host }}"

    - name: The new host is alive, and each fault of the old one has its cause
      ansible.builtin.assert:
        that:
          - good.brain_v42.verdict == good.agentibrain.verdict == 'alive'
          - good.brain_v42.signals.auth.detail is search('gets 401')
          - good.agentibrain.signals.spans.verdict == 'not measured'
          - bad.brain_v42.verdict == bad.agentibrain.verdict == 'broken'
          - "'mismatch: the database is at 099, the image at 065' in run.stdout"
          - bad.agentibrain.signals['last tick'].detail is search('stalled.*5.0 h ago.*fail.*KeyError')
        fail_msg: "{{ good }} {{ bad }}"
        quiet: true
      vars:
        good: "{{ lookup('ansible.builtin.file', lab_output ~ '/new.companions.json') | from_json }}"
        bad: "{{ lookup('ansible.builtin.file', lab_output ~ '/old.companions.json') | from_json }}"
