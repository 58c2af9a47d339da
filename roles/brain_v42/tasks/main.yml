---
- name: Converge brain-v42, or learn that the host is not prepared
  binabik.brain.brain_v42:
    report_lacks: true
  register: brain_v42_result

- name: Install on a new machine
  when: brain_v42_result.lacks is truthy
  block:
    - name: Prepare the machine
      ansible.builtin.include_role:
        name: binabik.brain.host

    - name: Converge brain-v42
      binabik.brain.brain_v42:
      register: brain_v42_result
