---
namespace: binabik
name: brain
version: 0.2.0
readme: README.md
description: Provision and run hosts of robot brains, one Docker container per robot
authors:
  - The binabik.brain maintainers
license:
  - GPL-3.0-or-later
tags:
  - infrastructure
  - docker
  - robotics
build_ignore:
  - ".*"
  - "*.tar.gz"
  - Makefile
  - benchmarks
  - demo
  - dist
  - molecule
  - pyproject.toml
  - scripts
  - tests
