---
- name: Deploy agentibrain if the host has its prerequisites
  binabik.brain.agentibrain:
    report_lacks: true
  register: agentibrain_result

- name: Install on a new machine
  when: agentibrain_result.lacks is truthy
  block:
    - name: Install missing prerequisites
      ansible.builtin.include_role:
        name: binabik.brain.host

    - name: Deploy agentibrain
      binabik.brain.agentibrain:
      register: agentibrain_result
