---
# A credential or an account can go only once no container has it.
- name: Retire what the brains no longer use
  binabik.brain.brain_identity:
