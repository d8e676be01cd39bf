"""Reading and validating the config, and expanding its studies into candidates."""
