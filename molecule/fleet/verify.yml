---
- name: An image that crashes after 12 s stops at the first brain of the first host
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Write rows, and observe each host
      ansible.builtin.import_tasks: ../shared/observe.yml
      vars:
        observe_arguments: [main, '{"count": 25}']

    - name: Remember that
      ansible.builtin.set_fact:
        before: "{{ observed }}"

    - name: Commit a release that bumps the schema and crashes late
      ansible.builtin.shell:
        cmd: echo ENV STANDIN_SCHEMA=3 STANDIN_CRASH_AFTER_READY=12 >>Dockerfile && git commit --all --message=bad
        chdir: "{{ lab_forge }}/brain-host"
      changed_when: true

    - name: Update the fleet
      ansible.builtin.command:
        argv: "{{ lab_playbook + ['binabik.brain.update', '-e', 'brain_bake_time=30'] }}"
      delegate_to: localhost
      run_once: true  # noqa: run-once[task] It is one run for all hosts.
      register: update
      changed_when: true
      failed_when: update.rc == 0

    - name: Observe each host again
      ansible.builtin.import_tasks: ../shared/observe.yml

    - name: Ask what a new brain would get, and whether the release was pulled
      ansible.builtin.shell: >-
        docker image inspect --format {% raw %}'{{.Id}}'{% endraw %} binabik-brain:latest
        && docker inspect --format {% raw %}'{{.Image}}'{% endraw %} brain-main
        && git -C sage/orchestrator/src/brain-host log -1 --format=%s
      register: found
      changed_when: false

    - name: Every brain serves in its old container, and only the canary was ever stopped
      ansible.builtin.assert:
        that:
          - "'FAILED, undone' in update.stdout"
          - "'host1: main: baking' in update.stderr"
          - observed.main.id == before.main.id and observed.second.id == before.second.id
          - observed.main.ready and observed.main.schema == 2 and observed.main.rows == 25
          - observed.second.ready and observed.second.started == before.second.started
          - (observed.main.started != before.main.started) == (inventory_hostname == 'host1')
          - found.stdout_lines[0] == found.stdout_lines[1]
          - found.stdout_lines[2] == ('bad' if inventory_hostname == 'host1' else 'first')
        fail_msg: "{{ before }} {{ observed }} {{ found.stdout }} {{ update.stdout }} {{ update.stderr }}"
        quiet: true
