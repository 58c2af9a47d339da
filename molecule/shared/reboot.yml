---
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
