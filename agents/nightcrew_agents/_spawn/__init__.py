"""Starting teammates and workers, each under a keeper of its own."""
