"""The `tilewire` command, and what every subcommand shares."""
