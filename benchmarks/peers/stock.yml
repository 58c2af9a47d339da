---
- name: Run brains with stock modules
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Create data directories
      ansible.builtin.file:
        path: "{{ item.data }}"
        state: directory
        mode: "0755"
      loop: "{{ brains }}"

    - name: Write secrets files
      ansible.builtin.copy:
        content: "{{ item.secrets_text }}"
        dest: "{{ item.secrets_file }}"
        mode: "0600"
      loop: "{{ brains }}"

    - name: Run containers
      community.docker.docker_container:
        name: "{{ item.name }}"
        image: "{{ item.image }}"
        env: "{{ item.env }}"
        env_file: "{{ item.secrets_file }}"
        labels: "{{ item.labels }}"
        published_ports: ["{{ item.publish }}"]
        volumes: "{{ item.volumes }}"
        restart_policy: unless-stopped
        stop_timeout: "{{ stop_timeout }}"
        pull: never
      loop: "{{ brains }}"

    - name: Wait until they are ready
      ansible.builtin.uri:
        url: http://127.0.0.1:{{ item.port }}/api/readyz
        use_proxy: false
      register: reply
      until: reply.json.status | default('') == 'ready'
      retries: 60
      delay: 1
      loop: "{{ brains }}"
