"""Signal processing that the feature sets and the encoders share."""
