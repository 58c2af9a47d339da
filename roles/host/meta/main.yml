---
galaxy_info:
  author: The binabik.brain maintainers
  description: Take a bare Debian or Ubuntu machine to a brain host that is ready
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  platforms:
    - {name: Debian, versions: [bookworm, trixie]}
    - {name: Ubuntu, versions: [jammy, noble]}
dependencies: []
