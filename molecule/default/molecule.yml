---
scenario:
  test_sequence:
    - destroy
    - create
    - side_effect check_mode.yml
    - converge
    - idempotence
    - side_effect reboot.yml
    - verify
    - verify running_engine.yml
    - verify undo.yml
    - verify commands.yml
    - verify backup.yml
    - destroy
