"""Learns what memory pods use, and lowers the requests of those that follow."""
