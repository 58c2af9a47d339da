---
# A relaunch ends a mission, so the robot's brains are looked at just before it.
- name: Wait for the robot's brains to be idle, and fetch its secrets
  binabik.brain.brain_rekey:
    step: hand_over
    kinds: "{{ brain_rotate_secrets }}"
    emergency: "{{ brain_rotate_emergency | default(false) }}"
    rotation: "{{ rekey_rotation }}"
    robots: ["{{ rekey_robot.id }}"]
  register: rekey_handover
  no_log: true

# One robot's trouble must not keep the others waiting. The last step reports it.
- name: Update the robot's env file, and relaunch its stack
  binabik.brain.brain_robot:
    robot_secrets: "{{ rekey_handover.robot_secrets[rekey_robot.id] }}"
    env_file: "{{ hostvars[rekey_robot.host].robot_env_file }}"
    relaunch: "{{ hostvars[rekey_robot.host].robot_relaunch | default('') }}"
    timeout: "{{ hostvars[rekey_robot.host].robot_relaunch_timeout | default(omit) }}"
  delegate_to: "{{ rekey_robot.host }}"
  register: rekey_visit
  failed_when: false
  ignore_unreachable: true

- name: Keep the result
  ansible.builtin.set_fact:
    rekey_visits: "{{ (rekey_visits if rekey_position else []) + [rekey_visit | combine(rekey_robot)] }}"
