---
ansible:
  playbooks:
    create: create.yml
    converge: install.yml
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]
