---
galaxy_info:
  author: The binabik.brain maintainers
  description: Run brain-v42, typed project memory over MCP, on PostgreSQL
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  platforms:
    - {name: Debian, versions: [all]}
    - {name: Ubuntu, versions: [all]}
