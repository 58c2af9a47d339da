---
- name: Supplying a missing library restarts neither the engine nor a brain
  hosts: lab1
  gather_facts: false
  tasks:
    - name: Remove a library
      ansible.builtin.command: dpkg --remove python3-dotenv
      become: true
      changed_when: true

    - name: Observe the host before
      ansible.builtin.import_tasks: ../shared/observe.yml

    - name: Remember that
      ansible.builtin.set_fact:
        before: "{{ observed }}"

    - name: Run the role
      ansible.builtin.import_role:
        name: binabik.brain.host

    - name: Observe the host after
      ansible.builtin.import_tasks: ../shared/observe.yml

    - name: Compare
      ansible.builtin.assert:
        that:
          - host_preparation.steps == ['install python3-dotenv']
          - observed == before
        fail_msg: "{{ host_preparation.steps }} {{ before }} {{ observed }}"
        quiet: true
