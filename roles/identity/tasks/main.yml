---
- name: Validate the declared provider keys
  binabik.brain.brain_store_secrets:
    validate: true
  run_once: true  # noqa: run-once[task] It looks at every host.

- name: Provision accounts, grants and credentials
  binabik.brain.brain_identity:
  register: identity_result

- name: Write the declared provider keys
  binabik.brain.brain_store_secrets:
  run_once: true  # noqa: run-once[task] It looks at every host.
  register: identity_keys

- name: Record the changed provider keys in the journal
  binabik.brain.brain_identity:
    journal: "{{ identity_keys.journal[inventory_hostname] }}"
  when: inventory_hostname in identity_keys.journal
