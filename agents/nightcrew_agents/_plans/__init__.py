"""From plans as people write them to tasks on the board."""
