rule weights:
    """Download a pretrained encoder. It is local because cluster nodes are often offline."""
    input:
        get_triggers("weights"),
    output:
        update("results/cache/weights/{encoder}/{key}/weights.npz"),
    log:
        "results/logs/weights/{encoder}/{key}/weights.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=get_memory_mb("weights"),
    params:
        job=get_job_arguments("weights"),
    shell:
        RUN_JOB


rule extract:
    """One feature set, for one shard of the clips."""
    input:
        get_triggers("extract"),
        manifest=get_input("extract", "manifest"),
        weights=get_input("extract", "weights"),
    output:
        update("results/cache/extract/{feature_set}/{key}/shard{shard}.f32"),
    log:
        "results/logs/extract/{feature_set}/{key}/shard{shard}.log",
    priority: 10**9  # before any training, so that the longest training can start first
    group:
        get_group("extract")
    conda:
        ENVIRONMENT
    threads: get_threads("extract")
    resources:
        **get_resources("extract"),
    params:
        job=get_job_arguments("extract"),
    shell:
        RUN_JOB
