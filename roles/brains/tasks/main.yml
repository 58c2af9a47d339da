---
- name: Deploy brain.env, manifests, memory, brains and HTTPS
  binabik.brain.brain_host:
    pending_images: "{{ image_result.pending_images | default([]) }}"
    pending_identities: "{{ identity_result.pending_identities | default([]) }}"
  register: brains_result
