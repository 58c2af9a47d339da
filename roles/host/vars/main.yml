---
host_python_script: "{{ lookup('ansible.builtin.file', 'python.sh') }}"
# Check mode installs no Python, and without it no module can look at the host.
host_python_pending: "{{ ansible_check_mode and 'present' not in host_python.stdout_lines }}"
