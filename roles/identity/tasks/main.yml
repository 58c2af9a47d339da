---
- name: Provision accounts, grants and credentials
  binabik.brain.brain_identity:
  register: identity_result

- name: Write the declared provider keys
  binabik.brain.brain_store_secrets:
  run_once: true  # noqa: run-once[task] It looks at every host.
