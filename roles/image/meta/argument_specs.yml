---
argument_specs:
  main:
    short_description: Build the brain and memory images from their sources
    version_added: 0.1.0
    description:
      - Clones what is missing, reports how each clone stands, and builds each image whose sources' content changed.
      - It restarts nothing; the C(brains) role and the C(update) playbook do that.
    options:
      brain_sources:
        description: The C(repositories), and optionally recipes and a C(builder). Without it, existing clones are used.
        type: raw
      brain_rebuild:
        description: Build even if the sources are unchanged, and without the cache.
        type: bool
      image_only_lacking:
        description: Leave alone each image that is there and whose declaration has not changed, as C(site) does.
        type: bool
