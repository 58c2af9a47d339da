---
- name: Replace the secrets, and recreate the containers that have them
  binabik.brain.brain_rekey:
    kinds: "{{ brain_rotate_secrets }}"
    emergency: "{{ brain_rotate_emergency | default(false) }}"
    robots: "{{ brain_rotate_robots_done | default([]) }}"
  register: rekey_rotation

- name: Update the robots
  ansible.builtin.import_tasks: robots.yml
  when: rekey_rotation.to_visit | length > 0 and not ansible_check_mode

- name: List what is still to do
  binabik.brain.brain_rekey:
    step: finish
    rotation: "{{ rekey_rotation }}"
    visits: "{{ rekey_visits.results if not ansible_check_mode else [] }}"
  register: rekey_result
