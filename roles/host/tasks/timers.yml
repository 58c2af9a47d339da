---
- name: Set up the backup repository and the timers without root, if possible
  binabik.brain.brain_timers:
    label: "{{ inventory_hostname }}"
  register: host_timers

- name: Install packages and timers as root
  binabik.brain.brain_timers:
    label: "{{ inventory_hostname }}"
    user: "{{ host_timers.user }}"
  become: true
  become_user: root
  when: host_timers.needs_root

# Two hosts that created one repository at once would ruin it.
- name: Open the backup repository, or create it
  binabik.brain.brain_timers:
    label: "{{ inventory_hostname }}"
    open: true
  throttle: 1
  when: host_timers.needs_opening and not ansible_check_mode
