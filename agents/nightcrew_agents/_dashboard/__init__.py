"""`nightcrew dashboard`: the team as a live web page, for the person at this machine."""
