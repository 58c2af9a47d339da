---
- name: Check mode on a fresh host names its actions and writes nothing
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Mark the time
      ansible.builtin.raw: touch /run/lab-mark && ! command -v python3 && ! command -v dockerd
      become: true
      changed_when: false

    - name: Run site in check mode  # noqa: run-once[task]
      ansible.builtin.command:
        argv: "{{ lab_playbook + ['binabik.brain.site', '--check', '--diff'] }}"
      delegate_to: localhost
      vars: {ansible_become: false}
      run_once: true
      register: plan
      changed_when: false

    - name: List what was written since
      ansible.builtin.raw: find /etc /home /srv /usr /var -xdev -newer /run/lab-mark ! -type d ! -path '/var/log/*'
      become: true
      register: written
      changed_when: false

    - name: Compare
      ansible.builtin.assert:
        that:
          - written.stdout | trim == ''
          - "'install python3' in plan.stdout"
          - "'Docker' in plan.stdout"
          - plan.stdout is search('create main')
          - "'canary-in-brain-env' not in plan.stdout + plan.stderr"
        fail_msg: "{{ written.stdout }} {{ plan.stdout }}"
        quiet: true
