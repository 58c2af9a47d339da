---
- name: Audit isolation, identities and secrets
  hosts: brain_hosts
  gather_facts: false
  tasks:
    - name: Validate the inventory
      binabik.brain.brain_inventory:
      run_once: true  # noqa: run-once[task] It looks at every host.

    # A host that cannot be audited goes into the report as a finding.
    - name: Audit the host
      binabik.brain.brain_audit_info:
      register: audit_result
      ignore_errors: true
      ignore_unreachable: true

    - name: Save the report, and fail on findings
      binabik.brain.brain_audit_report:
        path: "{{ brain_audit_file | default('brain-audit.json') }}"
        registered: audit_result
      run_once: true  # noqa: run-once[task] One file covers every host.
