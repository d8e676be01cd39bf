# Any other scheduler. The commands below are for PBS Pro; replace them here, or with
# --cluster-generic-submit-cmd and --cluster-generic-status-cmd.
# The first gets a job script, and prints the job's id.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  qsub -V -l walltime=$(({resources.runtime} * 60))
  -l select=1:ncpus={threads}:mem={resources.mem_mb}mb$([ {resources.gpu} = 0 ] || echo :ngpus={resources.gpu})
# A job that has left the queue has ended. Snakemake then tells by its output whether it failed.
cluster-generic-status-cmd: >-
  command -v qstat >/dev/null ||
  { echo "qstat is not installed. Give your scheduler's --cluster-generic-status-cmd." >&2; exit 1; };
  status() { case $(qstat -f "$1" 2>&1) in
  *"has finished"* | *"Unknown Job"* | *"job_state = "[CF]*) echo success ;;
  *) echo running ;; esac; }; status
cluster-generic-cancel-cmd: qdel
jobs: 200
local-cores: 2
latency-wait: 60
group-components: [small_screen=8, small_extract=8, small_train=8]
