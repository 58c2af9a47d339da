---
requires_ansible: ">=2.19.0"
plugin_routing:
  modules:
    brain_rollback:
      action_plugin: binabik.brain.host_module
    brain_secrets_file:
      action_plugin: binabik.brain.host_module
    brain_host_info:
      action_plugin: binabik.brain.host_module
    infisical_secret:
      action_plugin: binabik.brain.google_secret
