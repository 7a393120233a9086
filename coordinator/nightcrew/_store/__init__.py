"""What is kept in JetStream, and the history index built from it."""
