"""The embedded nats-server: obtain it, configure it and keep it running."""
