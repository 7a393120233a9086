"""The launcher that every hook runs. All that it knows is how to reach the adapter."""
