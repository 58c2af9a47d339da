---
- name: Deploy brain-v42 if the host has its prerequisites
  binabik.brain.brain_v42:
    report_lacks: true
  register: brain_v42_result

- name: Install on a new machine
  when: brain_v42_result.lacks is truthy
  block:
    - name: Install missing prerequisites
      ansible.builtin.include_role:
        name: binabik.brain.host

    - name: Deploy brain-v42
      binabik.brain.brain_v42:
      register: brain_v42_result
