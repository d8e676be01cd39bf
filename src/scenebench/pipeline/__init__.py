"""Jobs and the cache: what the Snakemake rules plan with and execute."""
