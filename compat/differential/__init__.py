"""Sends the same random CQL to Gyre and to Cassandra, and compares what they answer. See README.md."""
