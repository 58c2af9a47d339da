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

- name: Create the directory of the client's settings
  ansible.builtin.file:
    path: "{{ agentibrain_client_directory }}"
    state: directory
    mode: "0700"

# Not the collection's own env file editor, which would need python3-dotenv on every client.
- name: Set the feed's URL and token
  ansible.builtin.lineinfile:
    path: "{{ agentibrain_client_directory }}/.env"
    regexp: ^\s*(export\s+)?{{ item.key }}\s*=
    line: "{{ item.key }}={{ item.value }}"
    create: true
    mode: "0600"
  loop: "{{ {'BRAIN_URL': agentibrain_feed.url, 'BRAIN_HTTP_TOKEN': agentibrain_feed.token} | dict2items }}"
  no_log: true
  diff: false
