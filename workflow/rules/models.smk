# The key covers the folds, so `splits` is ancient: a new audit alone repeats no training.


rule train:
    """One feature set, model and grid point, or one halving search, on one fold."""
    input:
        get_triggers("train"),
        features=get_input("train", "features"),
        weights=get_input("train", "weights"),
        splits=ancient(get_input("train", "splits")),
    output:
        update("results/cache/train/{feature}/{model}/{point}/{key}/fold{fold}.npz"),
    log:
        "results/logs/train/{feature}/{model}/{point}/{key}/fold{fold}.log",
    priority: get_priority("train")
    group:
        get_group("train")
    conda:
        ENVIRONMENT
    threads: get_threads("train")
    resources:
        **get_resources("train"),
    params:
        job=get_job_arguments("train"),
    shell:
        RUN_JOB


rule replay:
    """A paper's data leakage, reproduced for its own table."""
    input:
        get_triggers("replay"),
        features=get_input("replay", "features"),
        weights=get_input("replay", "weights"),
        splits=ancient(get_input("replay", "splits")),
    output:
        update("results/cache/replay/{feature}/{model}/{point}/{key}/{leak}.npz"),
    log:
        "results/logs/replay/{feature}/{model}/{point}/{key}/{leak}.log",
    priority: get_priority("replay")
    conda:
        ENVIRONMENT
    threads: get_threads("replay")
    resources:
        **get_resources("replay"),
    params:
        job=get_job_arguments("replay"),
    shell:
        RUN_JOB


rule final:
    """A system's best candidate, or one of its voters, on all the clips."""
    input:
        get_triggers("final"),
        features=get_input("final", "features"),
        weights=get_input("final", "weights"),
        splits=ancient(get_input("final", "splits")),
        predictions=get_input("final", "predictions"),
    output:
        update("results/cache/final/{feature}/{model}/{point}/{key}/rank{rank}.model"),
        update("results/cache/final/{feature}/{model}/{point}/{key}/rank{rank}.npz"),
    log:
        "results/logs/final/{feature}/{model}/{point}/{key}/rank{rank}.log",
    priority: get_priority("final")
    conda:
        ENVIRONMENT
    threads: get_threads("final")
    resources:
        **get_resources("final"),
    params:
        job=get_job_arguments("final"),
    shell:
        RUN_JOB


rule evaluate:
    """One system on the evaluation set."""
    input:
        get_triggers("evaluate"),
        manifest=get_input("evaluate", "manifest"),
        models=get_input("evaluate", "models"),
        splits=ancient(get_input("evaluate", "splits")),
    output:
        update("results/cache/evaluate/{key}/predictions.npz"),
    log:
        "results/logs/evaluate/{key}/predictions.log",
    conda:
        ENVIRONMENT
    resources:
        **get_resources("evaluate"),
    params:
        job=get_job_arguments("evaluate"),
    shell:
        RUN_JOB


rule match:
    """Another toolkit's predictions, matched to the clips."""
    input:
        get_triggers("match"),
        audit=get_input("match", "audit"),
    output:
        update("results/cache/match/{key}/predictions.npz"),
    log:
        "results/logs/match/{key}/predictions.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=get_memory_mb("match"),
    params:
        job=get_job_arguments("match"),
    shell:
        RUN_JOB


rule learning_curve:
    """A cheap model on increasing fractions of the training set."""
    input:
        get_triggers("learning_curve"),
        features=get_input("learning_curve", "features"),
        splits=ancient(get_input("learning_curve", "splits")),
    output:
        update("results/cache/learning_curve/{key}/curve.npz"),
    log:
        "results/logs/learning_curve/{key}/curve.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=get_memory_mb("learning_curve"),
    params:
        job=get_job_arguments("learning_curve"),
    shell:
        RUN_JOB
