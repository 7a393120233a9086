"""The unattended worker: plain code around a vendor's headless CLI."""
