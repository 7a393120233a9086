"""`python -m nightcrew_agents` is the `nightcrew` command."""

from nightcrew_agents._cli.main import main

if __name__ == "__main__":
    main()
