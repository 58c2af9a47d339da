---
host_packages: []
host_directories: true
