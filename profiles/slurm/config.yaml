# snakemake --profile profiles/slurm, or: scenebench run --profile slurm
# Each job asks for its own memory, time and GPU. Add what your cluster needs, for example:
#   --default-resources slurm_account=mine slurm_partition=normal
executor: slurm
jobs: 200
local-cores: 2
latency-wait: 60
group-components: [small_screen=8, small_extract=8, small_train=8]
