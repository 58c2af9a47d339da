---
scenario:
  test_sequence:
    - destroy
    - create
    - side_effect repositories.yml
    - converge
    - verify
    - verify private_repository.yml
    - destroy
