"""Every feature, timed through the library, gRPC, the CLI and the console."""
