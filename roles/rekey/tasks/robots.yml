---
- name: Fetch the robots' new secrets
  binabik.brain.brain_rekey:
    step: hand_over
    robots: "{{ rekey_rotation.to_visit | map(attribute='id') }}"
  register: rekey_handover
  no_log: true

# One robot's trouble must not keep the others waiting. The last step reports it, and fails.
- name: Update each robot's env file, and relaunch its stack
  binabik.brain.brain_robot:
    robot_secrets: "{{ rekey_handover.robot_secrets[item.id] }}"
    env_file: "{{ hostvars[item.host].robot_env_file }}"
    relaunch: "{{ hostvars[item.host].robot_relaunch | default('') }}"
    timeout: "{{ hostvars[item.host].robot_relaunch_timeout | default(omit) }}"
  delegate_to: "{{ item.host }}"
  loop: "{{ rekey_rotation.to_visit }}"
  register: rekey_visits
  ignore_errors: true
  ignore_unreachable: true
