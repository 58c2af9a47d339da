---
argument_specs:
  main:
    short_description: Take a bare Debian or Ubuntu machine to a brain host that is ready
    version_added: 0.1.0
    description:
      - Installs Python, its libraries and Docker from the distribution, starts the engine, creates the account and its
        directories, and makes the account Tailscale's operator where there is none.
      - An engine that is already installed is never replaced or restarted.
      - The role uses C(become) by itself, and only if a missing part needs root.
    options:
      host_packages:
        description: Further packages to install.
        type: list
        elements: str
        default: []
      host_directories:
        description: Whether to create the directories. Turn it off to get only an engine and access to it.
        type: bool
        default: true
      brain_user:
        description: The account that owns the files. It is created if it does not exist.
        type: str
      brain_root:
        description: The directory of brain.env, C(robots/) and C(secrets/).
        type: str
      brain_shared:
        description: The directory of the brains' data and the host's state.
        type: str
      brain_src:
        description: The directory of the source checkouts.
        type: str
      brain_env_file:
        description: The shared env file, whose directory is created.
        type: str
      brain_tailscale_socket:
        description: The socket of tailscaled. An empty string leaves Tailscale alone.
        type: str
      brain_bin_dir:
        description: >-
          Where C(brainctl) and C(provision-identity) are linked. Left out, it is C(~/.local/bin), and also
          C(/usr/local/bin) if the role needed root.
        type: str
