"""The subcommands of `scenebench`, each a module with a `main`."""
