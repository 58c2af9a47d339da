---
scenario:
  test_sequence:
    - destroy
    - create
    - side_effect repositories.yml
    - converge
    - verify
    - verify containerd_store.yml
    - verify private_repository.yml
    - destroy
