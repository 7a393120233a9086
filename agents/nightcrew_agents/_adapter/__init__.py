"""The one process on each machine that holds its connection and knows its sessions."""
