---
- name: Close the connection, whose groups date from its login
  ansible.builtin.meta: reset_connection
