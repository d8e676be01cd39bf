"""Executing a job that Snakemake started, and reporting on a run."""
