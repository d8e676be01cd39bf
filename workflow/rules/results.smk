# The files in results/<name>/<study>/, which follow the current config.


rule score:
    """scores.csv, candidates.csv, predictions.csv, probabilities/ and run.json."""
    input:
        get_triggers("score"),
        audit=get_input("score", "audit"),
        predictions=get_input("score", "predictions"),
    output:
        list_result_outputs("score"),
    log:
        "results/logs/score/{name}/{study}.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=get_memory_mb("score"),
    params:
        job=get_job_arguments("score"),
    shell:
        RUN_JOB


rule report:
    """report.html, methods.md, tables/, figures/ and the audit's findings."""
    input:
        get_triggers("report"),
        scores=get_input("report", "scores"),
        audit=get_input("report", "audit"),
        manifest=get_input("report", "manifest"),
        learning_curve=get_input("report", "learning_curve"),
    output:
        list_result_outputs("report"),
    log:
        "results/logs/report/{name}/{study}.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=get_memory_mb("report"),
    params:
        job=get_job_arguments("report"),
    shell:
        RUN_JOB


rule audit_report:
    """The page and the tables of `scenebench audit`."""
    input:
        get_triggers("audit_report"),
        audit=get_input("audit_report", "audit"),
        manifest=get_input("audit_report", "manifest"),
    output:
        [update(f"results/{{name}}/{name}") for name in AUDIT_FILES],
    log:
        "results/logs/audit_report/{name}.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=get_memory_mb("audit_report"),
    params:
        job=get_job_arguments("audit_report"),
    shell:
        RUN_JOB


rule save:
    """A system trained on all the clips, for `scenebench predict`."""
    input:
        get_triggers("save"),
        audit=ancient(get_input("save", "audit")),
        models=get_input("save", "models"),
    output:
        update("results/{name}/{study}/models/{system}"),
    log:
        "results/logs/save/{name}/{study}/{system}.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=get_memory_mb("save"),
    params:
        job=get_job_arguments("save"),
    shell:
        RUN_JOB


# With several studies: the files that not all of them have, such as a paper's tables.
for job in filter(None, (study.publish for study in STUDIES)):

    rule:
        name:
            f"publish_{job.wildcards['study']}"
        input:
            lambda wildcards, job=job: list_triggers(job),
            bundles=job.inputs["bundles"],
        output:
            [flag_result(path, job.wildcards["study"]) for path in job.outputs],
        log:
            str(job.log_path),
        localrule: True
        conda:
            ENVIRONMENT
        params:
            job=list_job_arguments(job),
        shell:
            RUN_JOB
