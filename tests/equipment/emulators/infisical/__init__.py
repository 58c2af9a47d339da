"""An emulator of Infisical's REST API, written from its documentation and source. It is not the real server."""
