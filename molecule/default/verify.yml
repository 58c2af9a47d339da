---
- name: The brains came back from the reboot by themselves
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Observe the host
      ansible.builtin.import_tasks: ../shared/observe.yml

    - name: List the owners and modes
      ansible.builtin.command:
        argv: [stat, -c, "%U %a", "{{ root }}", "{{ root }}/secrets", "{{ root }}/brain.env"]
      vars:
        root: "{{ brain_root | default('sage/orchestrator/brain-host') }}"
      register: modes
      changed_when: false

    - name: Every brain is ready and attached, from the registry's image, with its files its owner's
      ansible.builtin.assert:
        that:
          - observed | sort == (names + ['memory']) | sort
          - observed.memory.status == 'running'
          - brains | map(attribute='ready') is all
          - brains | map(attribute='attached') | unique == [['grasp', 'memory', 'r1-abstraction']]
          - modes.stdout_lines == [owner ~ ' 755', owner ~ ' 700', owner ~ ' 600']
        fail_msg: "{{ observed }} {{ modes.stdout_lines }}"
        quiet: true
      vars:
        names: "{{ brain_instances | map(attribute='name') }}"
        brains: "{{ names | map('extract', observed) }}"
        owner: "{{ brain_user | default('ops') }}"

- name: The usual host shut down gracefully, and is served through Tailscale
  hosts: lab1
  gather_facts: false
  tasks:
    - name: Read the fake Tailscale's state
      ansible.builtin.slurp:
        src: /run/tailscale/node.json
      register: state

    - name: Compare
      ansible.builtin.assert:
        that:
          - observed.main.rows == 25
          - observed.main.interrupted == 0
          - node.operator == 'ops'
          - node.config.Web['lab1.example.ts.net:443'].Handlers['/'].Proxy == 'http://127.0.0.1:8001'
          - node.config.Web['lab1.example.ts.net:8002'].Handlers['/'].Proxy == 'http://127.0.0.1:8002'
          - node.config.TCP['9103'].TCPForward == '127.0.0.1:9103'
          - node.config == node.config | combine(lab_foreign_serve, recursive=true)
        fail_msg: "{{ observed }} {{ node }}"
        quiet: true
      vars:
        node: "{{ state.content | b64decode | from_json }}"
