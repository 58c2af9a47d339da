---
brain_hosts:
  vars:
    lab: &lab
      image: prepared
      robots: [rap-1]
      images:
        standin-brain:1: {standin: brain}
    # Each host has its own copy of the repositories, in place of a git server.
    lab_forge: /home/ops/forge
    lab_kit_url: "{{ lab_forge }}/robot-mcp-kit"
    brain_sources:
      repositories:
        brain-host: "{{ lab_forge }}/brain-host"
        robot-voice-chat: {url: "{{ lab_forge }}/robot-voice-chat", ref: main}
        robot-mcp-kit: "{{ lab_kit_url }}"
      builder: "{{ lab_builder | default(none) }}"
    brain_bake_time: 0
    brain_instances:
      - {name: main, robot: rap-1, models: false, memory: none}
      - {name: second, robot: rap-1, models: false, memory: none}
  hosts:
    host1:
      lab: {<<: *lab, suite: trixie, containerd_store: true}
    host2:
    host3:
