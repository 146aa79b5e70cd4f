"""The files of apps and of users' commands, as they are carried to a target."""
