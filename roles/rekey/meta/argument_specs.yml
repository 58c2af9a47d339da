---
argument_specs:
  main:
    short_description: Rotate the secrets of a brain host, and update its robots
    description:
      - Replaces the secrets, recreates the containers that have them, and updates the robots in the group
        C(brain_robots). It lists every robot that is still to do.
      - Each of those robots needs C(robot_env_file), and may have C(robot_id) and C(robot_relaunch).
    options:
      brain_rotate_secrets:
        description: What to rotate. V(robots) replaces nothing, and takes up every robot that is still to do.
        type: list
        elements: str
        required: true
        choices: [operator_key, admin_secret, event_secret, usage_secret, memory_token, robot_memory_tokens, robots]
      brain_rotate_emergency:
        description: Ignore C(hold), never bring an old container back, and fail while any container has an old value.
        type: bool
      brain_rotate_robots_done:
        description: The ids of robots that were updated and relaunched by hand.
        type: list
        elements: str
