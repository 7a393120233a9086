"""How code travels: by git and a repository's remote, never touching a person's branches, index or stash."""
