# R. Patiyal and P. Rajan, "Acoustic scene classification using deep learning", DCASE 2016.
study:
  title: "Patiyal 2016: five feature sets, GMMs and DNNs"
  features:
    mfcc-static: { base: mfcc, delta_width: 0 }
    mfcc-13: { base: mfcc, coefficients: 13 }
    mfcc-short: { base: mfcc, window_ms: 20 }
    mfcc-long: { base: mfcc, window_ms: 80 }
  systems:
    GMM: # Table 2
      features: [mfcc-static]
      model: gmm
      grid: { components: [4, 8, 16, 32, 64, 128] }
    challenge-baseline:
      features: [mfcc]
      model: gmm
      params: { components: 16 }
    DNN-features: # Table 3
      features: [mfcc, lfcc, antimfcc, chroma, apgd]
      model: dnn
      params: &small { hidden: [100, 100, 100], steps: 1000 }
    DNN-mfcc-settings:
      features: [mfcc, mfcc-13, mfcc-short, mfcc-long]
      model: dnn
      params: *small
    DNN: # Table 4
      features: [mfcc]
      model: dnn
      points:
        - { hidden: [100, 100], steps: 2000 }
        - { hidden: [500, 500], steps: 4000, learning_rate: decay }
        - { hidden: [1000, 1000, 1000], steps: 2000 }
        - &submitted { hidden: [1000, 1000, 1000], steps: 2500, learning_rate: decay }
        - { hidden: [1000, 1000, 1000], steps: 3000 }
        - { hidden: [1000, 1000, 1000], steps: 5000, learning_rate: decay }
        - { hidden: [2000, 2000, 2000], steps: 3500 }
    DNN-submitted: # Tables 5 to 8
      features: [mfcc]
      model: dnn
      params: *submitted

quick:
  systems:
    GMM:
      params: { max_iter: 10 }
    DNN-features:
      params: &quick_small { hidden: [64, 64, 64], steps: 400, batch_size: 256 }
    DNN-mfcc-settings:
      params: *quick_small
    DNN:
      params: { batch_size: 256, decay_steps: 1000 }
      points:
        - { hidden: [32, 32], steps: 400 }
        - { hidden: [64, 64], steps: 800, learning_rate: decay }
        - { hidden: [128, 128, 128], steps: 400 }
        - { hidden: [128, 128, 128], steps: 500, learning_rate: decay }
        - { hidden: [128, 128, 128], steps: 600 }
        - { hidden: [128, 128, 128], steps: 1000, learning_rate: decay }
        - { hidden: [256, 256, 256], steps: 700 }
    DNN-submitted:
      params: { hidden: [128, 128, 128], steps: 500, batch_size: 256, decay_steps: 1000 }

paper:
  dataset: tut2016
  replay: DNN-submitted
  tables: [table1, table2, table3, table4, table5, table6, table7, table8, baseline, mfcc_settings, leak_replays]
  figures: [figure1, figure2, figure3, figure4, figure5, figure6]
  printed: # as in the paper, errors included
    baseline:
      - [60, 16, 72.5]
    table1:
      - [CPU cores, '32, Intel Xeon']
      - [CPU Clock, 2.00 GHz]
      - [RAM, 48228 MB]
    table2:
      - [4, 68.7, 11.91]
      - [8, 70.0, 45.42]
      - [16, 70.0, 65.71]
      - [32, 69.5, 82.65]
      - [64, 68.6, 326.16]
      - [128, 68.1, 698.59]
    table3:
      - [MFCC, 84.2]
      - [LFCC, 78.4]
      - [AntiMFCC, 63.7]
      - [Chroma Features, 40.8]
      - [APGD Features, 39.0]
    table4:
      - [2, 100, 2000, 'false', 86.6, 10.92]
      - [2, 500, 4000, 'true', 91.1, 25.21]
      - [3, 1000, 2000, 'false', 92.9, 71.33]
      - [3, 1000, 2500, 'true', 97.6, 58.62]
      - [3, 1000, 3000, 'false', 94.5, 64.81]
      - [3, 1000, 5000, 'true', 93.3, 111.61]
      - [3, 2000, 3500, 'false', 92.5, 234.132]
    table5:
      - [Window, Hamming asymmetric]
      - [No. of mfcc coeff., 20]
      - [No. of mel bands, 40]
      - [FFT length, 2048]
      - [fmin, 0]
      - [fmax, 22050]
      - [htk, 'false']
      - [delta & acc. width, 9]
    table6:
      - [Layers, 3]
      - [Nodes per Layer, 1000]
      - [Steps, 2500]
      - [Learning Rate, Exp. decay (0.1-0.01)]
      - [Batch size, 1024]
    table7:
      - [beach, 78, 78, 100.0]
      - [bus, 78, 81, 100.0]
      - [cafe/restaurant, 78, 83, 100.0]
      - [car, 78, 76, 97.5]
      - [city_center, 78, 77, 98.9]
      - [forest_path, 78, 78, 100.0]
      - [grocery_store, 78, 76, 97.4]
      - [home, 78, 80, 97.2]
      - [library, 78, 74, 92.6]
      - [metro_station, 78, 78, 100.0]
      - [office, 78, 80, 100.0]
      - [park, 78, 78, 98.8]
      - [residential_area, 78, 77, 98.7]
      - [train, 78, 67, 85.3]
      - [tram, 78, 87, 97.5]
      - [overall, 1170, 1170, 97.6]
    table8:
      - [1, 98.7]
      - [2, 96.8]
      - [3, 95.5]
      - [4, 99.3]
      - [overall, 97.5]
