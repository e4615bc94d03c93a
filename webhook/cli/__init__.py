"""The commands, and the reading and reporting that they share."""
