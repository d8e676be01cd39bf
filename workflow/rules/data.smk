rule fetch:
    """Generate the demo, or download a named set."""
    input:
        get_triggers("fetch"),
    output:
        update("results/cache/fetch/{dataset}/{key}/manifest.json"),
    log:
        "results/logs/fetch/{dataset}/{key}/manifest.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=get_memory_mb("fetch"),
    params:
        job=get_job_arguments("fetch"),
    shell:
        RUN_JOB_WITH_STDERR  # download progress goes to stderr


rule screen:
    """Decode a shard of the audio, and record what the audit needs."""
    input:
        get_triggers("screen"),
        manifest=get_input("screen", "manifest"),
    output:
        update("results/cache/screen/{key}/shard{shard}.npz"),
    log:
        "results/logs/screen/{key}/shard{shard}.log",
    group:
        get_group("screen")
    conda:
        ENVIRONMENT
    threads: get_threads("screen")
    resources:
        **get_resources("screen"),
    params:
        job=get_job_arguments("screen"),
    shell:
        RUN_JOB


rule audit:
    """Reject bad files and data leakage, and decide the folds."""
    input:
        get_triggers("audit"),
        manifests=get_input("audit", "manifests"),
        screenings=get_input("audit", "screenings"),
    output:
        update("results/cache/audit/{key}/audit.npz"),
    log:
        "results/logs/audit/{key}/audit.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=get_memory_mb("audit"),
    params:
        job=get_job_arguments("audit"),
    shell:
        RUN_JOB


rule split:
    """The folds, keyed only by what can change them."""
    input:
        get_triggers("split"),
        audit=get_input("split", "audit"),
        screenings=get_input("split", "screenings"),
    output:
        update("results/cache/split/{key}/splits.npz"),
    log:
        "results/logs/split/{key}/splits.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=get_memory_mb("split"),
    params:
        job=get_job_arguments("split"),
    shell:
        RUN_JOB
