---
galaxy_info:
  author: The binabik.brain maintainers
  description: Rotate the secrets of a brain host, and update its robots
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  platforms:
    - {name: Debian, versions: [all]}
    - {name: Ubuntu, versions: [all]}
