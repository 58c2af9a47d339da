---
- name: A failed upgrade, a good one and a rotation
  hosts: old
  gather_facts: false
  tasks:
    - name: Look first
      ansible.builtin.import_tasks: tasks/look.yml

    - name: Deploy images that destroy data and then crash
      ansible.builtin.import_tasks: tasks/run.yml
      vars:
        arguments:
          - companions.site
          - --limit=old
          - --extra-vars=brain_v42_image=binabik-standin-v42-crashes:lab
          - --extra-vars=agentibrain_api_image=binabik-standin-api-wrecks:lab
        fails: true

    - name: Look after the failure
      ansible.builtin.import_tasks: tasks/look.yml

    - name: The old containers serve all the data
      ansible.builtin.assert:
        that:
          - run.stdout is search('The dump is back in use') and run.stdout is search('what the new containers destroyed')
          - seen.ids == before.ids and seen.head == '064'
          - seen.data == ['a note', 'a marker']
        fail_msg: "{{ seen }} {{ run.stdout_lines[-60:] }}"
        quiet: true

    - name: Upgrade
      ansible.builtin.import_tasks: tasks/run.yml
      vars:
        arguments: [companions.site, --limit=old, -e, "{{ lab_upgrade | to_json }}"]

    - name: Look after the upgrade
      ansible.builtin.import_tasks: tasks/look.yml

    - name: The data came along, and only what had to was recreated
      ansible.builtin.assert:
        that:
          - "'dump and migrate the database: schema 064 -> 065' in run.stdout"
          - seen.head == '065' and seen.data == before.data and seen.client == before.client
          - >-
            seen.ids.items() | difference(before.ids.items()) | map('first') | sort
            == ['agentibrain.amygdala', 'agentibrain.api', 'agentibrain.tick', 'v42.mcp']
        fail_msg: "{{ seen }} {{ run.stdout_lines[-60:] }}"
        quiet: true

    - name: Rotate
      ansible.builtin.import_tasks: tasks/run.yml
      vars:
        arguments: [rotate, -e, "{{ lab_upgrade | to_json }}", -e, "brain_rotate=brain_v42_clients,brain_v42_passwords,agentibrain_secrets"]

    - name: Look after the rotation
      ansible.builtin.import_tasks: tasks/look.yml

    - name: Every secret is new, and works
      ansible.builtin.assert:
        that:
          - seen.secrets | intersect(before.secrets) == []
          - seen.credentials == 1 and seen.data == before.data and seen.ids.main == before.ids.main
        fail_msg: "{{ seen }} {{ run.stdout_lines[-60:] }}"
        quiet: true

    - name: Look at the client
      ansible.builtin.import_tasks: tasks/look.yml
      vars: {host: new}

    - name: It has the new token
      ansible.builtin.assert:
        that:
          - seen.feed[:3] == ['BRAIN_URL=http://127.0.0.1:8103', 'BRAIN_HTTP_TOKEN=' ~ before.token, 'KB_ROUTER_TOKEN=' ~ before.token]
        fail_msg: "{{ seen }} {{ run.stdout_lines[-60:] }}"
        quiet: true
