---
agentibrain_client_directory: ~/.agentibrain
agentibrain_hooks_directory: ~/.agentihooks
