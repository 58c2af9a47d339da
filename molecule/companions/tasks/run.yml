---
# Sets `run`. Everything that it printed, at the most talkative, is kept for the search for secrets.
- name: Run {{ arguments[0] }}
  ansible.builtin.shell:
    cmd: set -o pipefail; mkdir -p {{ lab_output | quote }}; {{ command }} 2>&1 | tee -a {{ lab_output | quote }}/log
    executable: bash
  vars:
    command: "{{ (lab_playbook + ['-vvv', '--diff', 'binabik.brain.' ~ arguments[0]] + arguments[1:]) | map('quote') | join(' ') }}"
  delegate_to: localhost
  environment: {ANSIBLE_FORCE_COLOR: "false", ANSIBLE_NOCOLOR: "true"}
  register: run
  changed_when: true
  failed_when: (run.rc != 0) != fails | default(false)
