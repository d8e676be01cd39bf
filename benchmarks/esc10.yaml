# The accuracy checks in docs/performance.md. Give `dataset`, and pick a study with `run`.
features:
  floored: { base: logmel, floor: -14 }
studies:
  check:
    systems:
      gmm: { features: [mfcc], model: gmm, params: { components: 4 } }
      dnn: &dnn { features: [mfcc], model: dnn, params: { hidden: [100, 100], steps: 2000 } }
      crnn:
        features: [floored]
        model: crnn
        params: &crnn
          width: 64
          pools: [5, 4]
          depth: 1
          max_epochs: 30
          batch_size: 16
          learning_rate: 0.005
          schedule: cosine
          dropout: 0.1
          time_shift: 1
          crop_frames: 150
          monitor: none
  precision: # run it again with precision=float32
    seeds: [0, 1, 2]
    systems:
      dnn: *dnn
      crnn:
        features: [floored]
        model: crnn
        params: { <<: *crnn, width: 32, max_epochs: 20, crop_frames: 64 }
  halving:
    systems:
      full: &grid
        features: [floored]
        model: cnn
        params:
          { max_epochs: 36, patience: 36, batch_size: 16, crop_frames: 32, schedule: cosine, dropout: 0.1, depth: 1 }
        grid:
          width: [8, 16, 24]
          pools: [[8], [10], [20], [10, 4]]
          learning_rate: [0.002, 0.01]
      halving: { <<: *grid, search: halving }
