---
agentibrain_client_directory: ~/.agentibrain
