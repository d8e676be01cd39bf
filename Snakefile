# scenebench: data -> features -> trainings -> scores -> report.
#
#   results/<name>/<study>/   report.html, scores.csv, tables/, figures/, models/
#   results/cache/<rule>/     each job's output, with a key of its settings, data and code in the path
#   results/logs/<rule>/      each job's log


include: "workflow/rules/setup.smk"
include: "workflow/rules/internals.smk"
include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/features.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/results.smk"


rule all:
    """Every feature set, model, grid point and fold of the config's studies, and their results."""
    default_target: True
    input:
        get_default_targets,


onstart:
    start_session()


onsuccess:
    SESSION.report_success()


onerror:
    SESSION.report_failure()
