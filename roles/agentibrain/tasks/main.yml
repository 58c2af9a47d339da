---
- name: Converge agentibrain, or learn that the host is not prepared
  binabik.brain.agentibrain:
    report_lacks: true
  register: agentibrain_result

- name: Install on a new machine
  when: agentibrain_result.lacks is truthy
  block:
    - name: Prepare the machine
      ansible.builtin.include_role:
        name: binabik.brain.host

    - name: Converge agentibrain
      binabik.brain.agentibrain:
      register: agentibrain_result
