"""Policy and configuration documents: load, check, compile, match."""
