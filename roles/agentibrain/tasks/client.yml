---
- name: Get agentibrain's URL and token from its host
  binabik.brain.agentibrain_feed_info:
    client: "{{ inventory_hostname }}"
  delegate_to: "{{ agentibrain_server | default(groups.agentibrain_hosts[0]) }}"
  register: agentibrain_feed
  # The reply holds the token, so the next task reports a failure.
  no_log: true
  failed_when: false

- name: Fail if they could not be read
  ansible.builtin.assert:
    that: agentibrain_feed.url is defined
    fail_msg: "{{ agentibrain_feed.msg | default('') }}"
    quiet: true

- name: Create the directories of the client's settings
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0700"
  loop: ["{{ agentibrain_client_directory }}", "{{ agentibrain_hooks_directory }}"]
  when: agentibrain_feed.state == 'present'

# Not the collection's own env file editor, which would need python3-dotenv on every client.
- name: Set the feed's URL and token, or remove them if the kernel is absent
  ansible.builtin.lineinfile:
    path: "{{ agentibrain_client_directory }}/.env"
    regexp: ^\s*(export\s+)?{{ item.key }}\s*=
    line: "{{ item.key }}={{ item.value }}"
    state: "{{ agentibrain_feed.state }}"
    create: true
    mode: "0600"
  # agentihooks reads the first two, and the agentibrain command the others.
  loop:
    - {key: BRAIN_URL, value: "{{ agentibrain_feed.url }}"}
    - {key: BRAIN_HTTP_TOKEN, value: "{{ agentibrain_feed.token }}"}
    - {key: KB_ROUTER_TOKEN, value: "{{ agentibrain_feed.token }}"}
    - {key: BRAIN_BRAIN_URL, value: "{{ agentibrain_feed.url }}"}
  vars:
    ansible_pipelining: true
  no_log: true
  diff: false

- name: Turn on the hooks for the feed and for alerts, unless the user has chosen otherwise
  when: agentibrain_feed.state == 'present'
  block:
    - name: Look for the user's own values
      ansible.builtin.lineinfile:
        path: "{{ item.path }}/.env"
        regexp: ^\s*(export\s+)?{{ item.key }}\s*=\s*["']?\w
        state: absent
      loop:
        - {path: "{{ agentibrain_client_directory }}", key: AMYGDALA_ENABLED, value: "true"}
        - {path: "{{ agentibrain_hooks_directory }}", key: AGENTIHOOKS_BASE_CHANNELS, value: "brain,amygdala"}
      check_mode: true
      changed_when: false
      diff: false
      register: agentibrain_chosen

    - name: Set those that have no value
      ansible.builtin.lineinfile:
        path: "{{ item.path }}/.env"
        regexp: ^\s*(export\s+)?{{ item.key }}\s*=
        line: "{{ item.key }}={{ item.value }}"
        create: true
        mode: "0600"
      loop: "{{ agentibrain_chosen.results | map(attribute='item') | reject('in', agentibrain_has_value) | list }}"
      diff: false
      vars:
        agentibrain_has_value: "{{ agentibrain_chosen.results | selectattr('found', 'defined') | selectattr('found') | map(attribute='item') | list }}"
