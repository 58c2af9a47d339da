---
- name: Give each host repositories to build from
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Commit a first version of each
      ansible.builtin.shell: |
        set -e
        git config --global user.name test
        git config --global user.email test@example.com
        for name in brain-host robot-voice-chat robot-mcp-kit; do
          git init --quiet --initial-branch=main {{ lab_forge }}/$name
          cd {{ lab_forge }}/$name
          printf 'FROM standin-brain:1\nCOPY . /src/\n' >Dockerfile
          git add Dockerfile
          git commit --quiet --message=first
        done
      changed_when: true
