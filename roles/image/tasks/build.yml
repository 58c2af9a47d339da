---
- name: Build the images, or pull the builder's
  binabik.brain.brain_image:
    only_lacking: "{{ image_only_lacking | default(omit) }}"
  register: image_result
