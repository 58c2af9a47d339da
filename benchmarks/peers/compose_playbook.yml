---
- name: Run brains with Compose
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Copy the Compose file
      ansible.builtin.copy:
        src: "{{ source }}"
        dest: "{{ project }}/compose.yaml"
        mode: "0600"

    - name: Write the shared settings
      ansible.builtin.copy:
        content: "SKILL_LIBRARY_VISIBLE=grasp\n"
        dest: "{{ project }}/.env"
        mode: "0600"

    - name: Bring the project up
      ansible.builtin.command:
        argv: "{{ up }}"
        chdir: "{{ project }}"
      register: result
      changed_when: "'Started' in result.stderr"
