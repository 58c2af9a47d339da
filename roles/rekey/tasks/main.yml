---
# With no kind of secret to rotate, the role only sets up robots, as `site` has it do.
- name: Replace the secrets, and find the robots to update
  binabik.brain.brain_rekey:
    kinds: "{{ brain_rotate_secrets }}"
    emergency: "{{ brain_rotate_emergency | default(false) }}"
    older_than: "{{ brain_rotate_older_than | default(0) }}"
    also: "{{ identity_rotation.to_recreate | default([]) }}"
    robots: "{{ brain_rotate_robots_done | default([]) }}"
  register: rekey_rotation

- name: Update each robot
  ansible.builtin.include_tasks: robot.yml
  loop: "{{ [] if ansible_check_mode else rekey_rotation.to_visit }}"
  loop_control:
    loop_var: rekey_robot
    index_var: rekey_position

- name: List what is still to do
  binabik.brain.brain_rekey:
    step: finish
    kinds: "{{ brain_rotate_secrets }}"
    rotation: "{{ rekey_rotation }}"
    visits: "{{ rekey_visits if rekey_rotation.to_visit and not ansible_check_mode else [] }}"
  register: rekey_result
  when: brain_rotate_secrets | length > 0 or rekey_rotation.to_do | length > 0 or rekey_rotation.to_visit | length > 0
