---
# Edit a brain and run `make demo` again: only that brain restarts.
# The images, ports, directories, addresses and the emulator's token are in .demo/machine.yml, which `make demo` writes.
brain_hosts:
  hosts:
    demo:
      brain_bake_time: 5
      brain_env:
        SKILL_LIBRARY_VISIBLE: grasp,place
      brain_secret_env:
        ANTHROPIC_API_KEY: the-stand-ins-call-no-model
        GROQ_API_KEY: nor-do-they-need-this-key
      brain_store_secrets:
        - {key: ANTHROPIC_API_KEY, robot: rap-2, value: acme-reads-this-from-the-google-emulator}
        - {key: GROQ_API_KEY, company: true, value: and-this-company-default}
      brain_manifests:
        r1:
          servers:
            - {name: r1-abstraction, url: "http://${ROBOT_HOST}:{{ demo_arm_port }}/sse", blocking: [move]}
            - {name: grasp, url: "http://${ROBOT_HOST}:{{ demo_grasp_port }}/sse", blocking: [grasp]}
            - {name: memory, url: "${MEMORY_URL}", header: "Authorization: Bearer ${MEMORY_AUTH_TOKEN}"}
      brain_instances:
        - name: main
          robot: localhost
          robot_id: rap-1
        - name: acme
          robot: localhost
          robot_id: rap-2
          customer: acme
          identity: {store: google, project: acme-dev, url: "{{ demo_google }}"}
        - name: lab
          robot: localhost
          robot_id: rap-1
          planner: groq
          planner_model: "{{ demo_lab_model }}"
