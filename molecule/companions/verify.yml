---
- name: Upgrade and rotate
  ansible.builtin.import_playbook: upgrade.yml

- name: Move to another host, and break the first
  ansible.builtin.import_playbook: move.yml

- name: No secret is in any output
  hosts: old
  gather_facts: false
  tasks:
    - name: Search every run's output for each secret, old and new
      ansible.builtin.assert:
        that:
          - secrets | unique | length >= 8
          - secrets | select('in', output) | length == 0
          - "'canary-of' not in output"
          - "'env POSTGRES_URL=' in output and 'env KB_ROUTER_TOKEN=[redacted]' in output"
        fail_msg: "A secret, or no crash log, is in {{ lab_output }}/log"
        quiet: true
      vars:
        output: "{{ lookup('ansible.builtin.file', lab_output ~ '/log') }}"
