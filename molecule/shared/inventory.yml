---
all:
  vars:
    lab_project: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
    lab_scenario: "{{ lookup('env', 'MOLECULE_SCENARIO_NAME') }}"
    lab_command: ["{{ ansible_playbook_python }}", -m, tests.equipment.lab]
    # A run of its own, whose output and exit status a scenario can examine.
    lab_playbook: "{{ ['ansible-playbook'] + ansible_inventory_sources | map('regex_replace', '^', '--inventory=') }}"
brain_hosts:
  vars:
    ansible_ssh_common_args: -F {{ (lab_project ~ '/.cache/lab/' ~ lab_scenario ~ '/ssh_config') | quote }}
