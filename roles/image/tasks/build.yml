---
- name: Build the images, or pull the builder's
  binabik.brain.brain_image:
  register: image_result
