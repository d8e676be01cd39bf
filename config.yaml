# The defaults. Override them with `--config key=value` or `--configfile my.yaml`.
# docs/configuration.md explains every key.

dataset: demo # demo | paper | tut2016, esc50, ... | a table | a directory of class directories
run: null # the studies to run: by default your own, or else patiyal2016 and jallet2017
size: quick # quick | full: how large the shipped studies are
name: null # results/<name>/: by default the data set's, plus "-full" at full size
seed: 0 # the random seed of training; `seeds: [0, 1, 2]` repeats every training
final: false # also train each system on all the data, and save it

folds: null # the number of folds (1: a single split; each: one per recording); by default the data's own, or else 5
clip_seconds: null # cut long recordings into clips of this length
sample_rate: null # by default the data's most common rate
evaluation: null # a separate set to predict, with or without labels

features: {} # variants of feature sets, under new names
studies: {} # your own comparisons
