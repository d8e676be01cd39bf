# Fast baselines that take about a minute and need no download.
study:
  title: "Baselines: clip statistics and classic classifiers"
  systems:
    logistic:
      features: [texture]
      model: logistic
    svm:
      features: [texture]
      model: svm
    forest:
      features: [texture]
      model: forest
      params: { cuts: random }
    ridge:
      features: [texture]
      model: ridge
    fusion:
      model: fusion
      params: { systems: [logistic, svm, forest, ridge] }

# Segments suit scenes, and whole clips suit brief events, so the study scores both.
with_long_clips:
  systems:
    segments:
      features: [texture]
      model: ridge
      params: { example_seconds: 10 }

with_annotations:
  features:
    spectrogram: { base: logmel, bands: 64, floor: -14 }
  systems:
    frames:
      features: [spectrogram]
      model: frame_cnn
      params: { max_epochs: 12 }
    frames-fusion:
      model: fusion
      params: { systems: [frames, ridge] }
