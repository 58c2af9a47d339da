---
host_python_script: "{{ lookup('ansible.builtin.file', 'python.sh') }}"
# Check mode installs no Python, and without it no module can look at the host.
host_python_pending: "{{ ansible_check_mode and 'present' not in host_python.stdout_lines }}"
# Null stands for the setting's default.
host_settings:
  user: "{{ brain_user | default(none) }}"
  root: "{{ brain_root | default(none) }}"
  shared: "{{ brain_shared | default(none) }}"
  src: "{{ brain_src | default(none) }}"
  env_file: "{{ brain_env_file | default(none) }}"
  prefix: "{{ brain_prefix | default(none) }}"
  tailscale_socket: "{{ brain_tailscale_socket | default(none) }}"
  memory:
    data: "{{ brain_memory.data | default(none) }}"
