"""The routing core: a role's UDP and TCP, by node id and port."""
