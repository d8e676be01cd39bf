# The baselines, a CNN trained from scratch, pretrained encoders alone and joined, and a fusion.
encoder: # unless the config names others
  quick: [clap, whisper-tiny, resnet-50]
  full: [clap, whisper-tiny, resnet-50, ast]

study:
  title: "Modern: a compact CNN, pretrained embeddings and fusion"
  features:
    logmel-64: { base: logmel, bands: 64, floor: -12 }
    encoders: { base: embedding, pooling: [mean, deviation, maximum], foreground: true }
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
    cnn:
      features: [logmel-64]
      model: compact
      params: { width: 32, max_epochs: 200, patience: 200 }
    embedding:
      features: [encoders]
      model: ridge
      params: { gamma: 0.1 }
    joined:
      features: [texture+encoders]
      model: ridge
    fusion:
      model: fusion
      params: { systems: [cnn, joined], weights: [1, 2] }

quick:
  systems:
    cnn:
      params: { width: 16, max_epochs: 80, patience: 80 }

# Segments suit scenes, and whole clips suit brief events, so the study scores both.
with_long_clips:
  systems:
    segments:
      features: [texture+encoders]
      model: ridge
      params: { example_seconds: 10 }

with_annotations:
  features:
    spectrogram: { base: logmel, bands: 64, floor: -14 }
  systems:
    frames:
      features: [spectrogram]
      model: frame_cnn
    frames-crnn:
      features: [spectrogram]
      model: frame_crnn
    frames-head:
      features: [encoders]
      model: frame_head
    frames-fusion:
      model: fusion
      params: { systems: [frames, frames-crnn, frames-head] }
