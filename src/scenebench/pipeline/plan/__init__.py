"""From a config to jobs with keys, paths and resource estimates."""
