"""The gRPC server and the Python client."""
