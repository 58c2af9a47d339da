---
- name: Check mode, install and idempotence
  hosts: old
  gather_facts: false
  tasks:
    - name: Plan the install
      ansible.builtin.import_tasks: tasks/run.yml
      vars:
        arguments: [site, --check]

    - name: Look at the fresh host
      ansible.builtin.import_tasks: tasks/look.yml

    - name: The plan names the steps, and nothing was made
      ansible.builtin.assert:
        that:
          - "'migrate the database: schema none -> 064' in run.stdout"
          - "'issue a credential to laptop: new' in run.stdout"
          - "'create tick: new' in run.stdout"
          - seen.ids == {} and not seen.files
        fail_msg: "{{ seen }} {{ run.stdout_lines[-60:] }}"
        quiet: true

    - name: Install
      ansible.builtin.import_tasks: tasks/run.yml
      vars:
        arguments: [site]

    - name: Store a note and a marker, and raise an alert through Redis
      ansible.builtin.import_tasks: tasks/look.yml
      vars: {first: write}

    - name: Ask the brain
      ansible.builtin.import_tasks: ../shared/observe.yml

    - name: Both serve on loopback, and the brain has the kernel attached
      ansible.builtin.assert:
        that:
          - seen.data == ['a note', 'a marker'] and seen.head == '064'
          - seen.scaffold is match('agentibrain@')
          - "'dry' in seen.job"
          - seen.modes == ['600']
          - seen.addresses['v42.mcp'] == seen.addresses['agentibrain.api'] == ['127.0.0.1']
          - seen.addresses['v42.postgres'] == [] and seen.addresses['agentibrain.redis'] == ['127.0.0.1']
          - observed.main.attached == ['agentibrain']
        fail_msg: "{{ seen }} {{ run.stdout_lines[-60:] }}"
        quiet: true

    - name: Run it again
      ansible.builtin.import_tasks: tasks/run.yml
      vars:
        arguments: [site]

    - name: Look again
      ansible.builtin.import_tasks: tasks/look.yml

    - name: Nothing changed, and the engine took no companion for a brain
      ansible.builtin.assert:
        that:
          - run.stdout is not search('changed=[1-9]')
          - run.stdout is not search('v42[.](mcp|postgres)|agentibrain[.](api|tick)')
          - seen.ids == before.ids
        fail_msg: "{{ before.ids }} {{ seen.ids }} {{ run.stdout_lines | select('match', 'TASK|changed|  [A-Za-z]') }}"
        quiet: true
