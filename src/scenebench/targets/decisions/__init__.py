"""From model outputs to decisions: calibration, thresholds and ensembles."""
