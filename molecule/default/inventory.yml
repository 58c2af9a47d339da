---
brain_hosts:
  vars:
    brain_image: 127.0.0.1:5000/brain:1
    brain_memory: {image: "127.0.0.1:5000/memory:1"}
    brain_bake_time: 1
    lab_crashing_image: 127.0.0.1:5000/brain:crashes
    lab_images:
      127.0.0.1:5000/memory:1: {standin: memory}
      127.0.0.1:5000/brain:1: {standin: brain}
      127.0.0.1:5000/brain:crashes:
        standin: brain
        env: {STANDIN_SCHEMA: "3", STANDIN_CRASH_AFTER_STORE: "1"}
    lab_foreign_serve:
      TCP: {"8443": {HTTPS: true}}
      Web:
        lab1.example.ts.net:8443:
          Handlers: {/: {Proxy: "http://127.0.0.1:3000"}}
  hosts:
    # The usual host: a newer engine, systemd and Tailscale, run by the account that logs in.
    lab1:
      lab:
        image: bare
        suite: trixie
        containerd_store: true
        images: "{{ lab_images }}"
        robots: [rap-1]
        tailscale: {config: "{{ lab_foreign_serve }}"}
      brain_secret_env: {ANTHROPIC_API_KEY: canary-in-brain-env}
      brain_instances:
        - {name: main, robot: rap-1, primary: true}
        - {name: second, robot: rap-1, models: false}
    # The other ways: the oldest engine, no systemd, no Tailscale, and an account and directories that do not exist yet.
    lab2:
      lab: {image: bare, init: none, images: "{{ lab_images }}", robots: [rap-1]}
      ansible_become: true
      brain_user: brains
      brain_root: /srv/brains/host
      brain_shared: /srv/brains/shared
      brain_instances:
        - {name: main, robot: rap-1, models: false}
