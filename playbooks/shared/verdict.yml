---
# The last play of backup and status, which ignore a failure at first so that the host's companions are still reached.
- name: Report failures on brain hosts
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Fail each host that failed or did not answer
      binabik.brain.brain_fail:
        msg: "{{ brains_result.msg }}"
      when: brains_result.msg is defined
