"""Certificates and tokens, for the daemon and its clients. docs/security.md has the whole story."""
