---
- name: An account without root undoes a deploy that migrated a database which only root can read
  hosts: lab1
  gather_facts: false
  vars:
    bad_deploy: "{{ lab_playbook + ['binabik.brain.site', '--limit=lab1', '-e', 'brain_image=' ~ lab_crashing_image] }}"
  tasks:
    - name: Take sudo away
      ansible.builtin.file:
        path: /etc/sudoers.d/ops
        state: absent
      become: true

    - name: Confirm that neither sudo nor the database is within reach
      ansible.builtin.shell: "! sudo -n true && test -f {{ database }} && ! test -r {{ database }}"
      vars: {database: sage/orchestrator/shared/brain/main/brain.db}
      changed_when: false

    - name: Observe the host before
      ansible.builtin.import_tasks: ../shared/observe.yml

    - name: Remember that
      ansible.builtin.set_fact:
        before: "{{ observed }}"

    - name: Deploy an image that migrates the database and crashes
      ansible.builtin.command:
        argv: "{{ bad_deploy }}"
      delegate_to: localhost
      register: rehearsed
      changed_when: false
      failed_when: rehearsed.rc == 0

    - name: Observe the host after the rehearsal
      ansible.builtin.import_tasks: ../shared/observe.yml

    - name: The rehearsal caught it, and nothing was stopped
      ansible.builtin.assert:
        that:
          - "'crashed after opening the' in rehearsed.stdout"
          - observed == before
        fail_msg: "{{ before }} {{ observed }} {{ rehearsed.stdout }}"
        quiet: true

    - name: Deploy it with no rehearsal
      ansible.builtin.command:
        argv: "{{ bad_deploy + ['-e', 'brain_rehearse=false'] }}"
      delegate_to: localhost
      register: deploy
      changed_when: true
      failed_when: deploy.rc == 0

    - name: Run the role on the prepared host, which needs no root
      ansible.builtin.import_role:
        name: binabik.brain.host

    - name: Observe the host after
      ansible.builtin.import_tasks: ../shared/observe.yml

    - name: The old containers serve every row, and only the canary was ever stopped
      ansible.builtin.assert:
        that:
          - "'crashed after opening the' in deploy.stdout"
          - "'canary-in-brain-env' not in deploy.stdout + deploy.stderr"
          - host_preparation.steps == []
          - observed.values() | map(attribute='id') | sort == before.values() | map(attribute='id') | sort
          - observed.values() | map(attribute='started') | difference(before.values() | map(attribute='started')) | length == 1
          - observed.main.ready and observed.main.schema == 2 and observed.main.rows == before.main.rows
          - observed.second.ready and observed.second.schema == 2 and observed.second.rows == before.second.rows
        fail_msg: "{{ before }} {{ observed }} {{ deploy.stdout }}"
        quiet: true
