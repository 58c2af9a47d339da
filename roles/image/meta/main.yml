---
galaxy_info:
  author: The binabik.brain maintainers
  description: Build the brain and memory images from their sources
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  platforms:
    - {name: Debian, versions: [all]}
    - {name: Ubuntu, versions: [all]}
