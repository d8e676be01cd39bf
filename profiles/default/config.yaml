# Snakemake reads this for every run, on top of any cluster profile: keep cores and memory out.
rerun-triggers: [mtime]
ignore-incomplete: true # outputs are renamed into place, so one that exists is complete
keep-incomplete: true # likewise, so a failed group keeps the outputs of its finished jobs
keep-going: true
retries: 2 # each with twice the memory and time
scheduler: greedy
