"""Where each vendor's CLI keeps its settings, and what nightcrew puts there."""
