---
# Two includes, so that the builder has pushed before any other host pulls.
- name: Start with the builder
  ansible.builtin.include_tasks: build.yml
  when: brain_sources.builder | default('') == inventory_hostname

- name: Go on with the other hosts
  ansible.builtin.include_tasks: build.yml
  when: brain_sources.builder | default('') != inventory_hostname
