---
- name: Queue rows that only a graceful stop saves
  hosts: lab1
  gather_facts: false
  vars:
    observe_arguments: [main, '{"count": 25, "queued": true}']
  tasks:
    - name: Write to the brain
      ansible.builtin.import_tasks: ../shared/observe.yml

- name: Reboot the hosts
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Restart the container
      ansible.builtin.command:
        argv: "{{ lab_command + ['reboot', lab_scenario, inventory_hostname] }}"
        chdir: "{{ lab_project }}"
      delegate_to: localhost
      vars: {ansible_become: false}
      changed_when: true

    - name: Forget the old connection
      ansible.builtin.meta: reset_connection

- name: Start the engine on the host that has no init system to do so
  hosts: lab2
  gather_facts: false
  roles:
    - binabik.brain.host
