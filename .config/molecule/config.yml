---
# What every scenario shares. A scenario adds its inventory.yml, and a sequence if it wants another.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/molecule/shared/inventory.yml
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
  cfg:
    defaults:
      callback_result_format: yaml
      display_skipped_hosts: false
      host_key_checking: true
    ssh_connection:
      pipelining: true
      # Hosts of the same name, in another scenario or checkout, must not share a connection.
      control_path: "%(directory)s/%%C"
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/converge.yml
    # Without this one, molecule would skip a step that names another, and pass.
    side_effect: ../shared/reboot.yml
    destroy: ../shared/destroy.yml
scenario:
  create_sequence: [create]
  converge_sequence: [create, converge]
  destroy_sequence: [destroy]
  test_sequence: [destroy, create, converge, verify, destroy]
