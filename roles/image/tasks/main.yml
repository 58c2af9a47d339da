---
# Two includes, so that the builder has pushed before any other host pulls.
- name: Build and push on the builder
  ansible.builtin.include_tasks: build.yml
  when: brain_sources.builder | default('') == inventory_hostname

- name: Build or pull on the other hosts
  ansible.builtin.include_tasks: build.yml
  when: brain_sources.builder | default('') != inventory_hostname
