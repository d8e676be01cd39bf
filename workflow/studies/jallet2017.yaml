# H. Jallet, E. Çakır and T. Virtanen, "Acoustic scene classification using convolutional
# recurrent neural networks", DCASE 2017.
study:
  title: "Jallet 2017: CNNs and CRNNs over a grid"
  systems:
    FNN:
      features: [logmel]
      model: fnn
    CNN:
      features: [logmel]
      model: cnn
      grid: &grid
        width: [32, 96, 160]
        pools: [[8], [5, 4], [2, 2, 2], [5, 2, 2], [5, 4, 2], [5, 2, 2, 1], [5, 2, 2, 2]]
        depth: [1, 2, 3, 4]
    CRNN-1:
      features: [logmel]
      model: crnn
      grid: *grid
    CRNN-2:
      features: [logmel]
      model: crnn
      grid: *grid
      vote: 7

# These two settings of the paper need about 100 steps an epoch. On a small data set they leave a
# network near chance, so they apply at full size on the paper's own data only.
on_paper_data:
  systems:
    CNN: &as_published
      params: { monitor: binary_accuracy, momentum: 0.01 }
    CRNN-1: *as_published
    CRNN-2: *as_published

quick:
  features:
    # Without a floor, digital silence produces outliers from which a short training cannot recover.
    logmel-floored: { base: logmel, floor: -14 }
  systems:
    FNN:
      features: [logmel-floored]
      params: { max_epochs: 10, warmup_epochs: 5 }
    CNN:
      features: [logmel-floored]
      params: &brief
        { max_epochs: 10, batch_size: 16, learning_rate: 0.01, schedule: cosine, dropout: 0.1 }
      grid: { width: [16, 24], pools: [[8], [5, 4]], depth: [1] }
    CRNN-1: &quick
      features: [logmel-floored]
      params: *brief
      grid: { width: [16, 24], pools: [[8], [5, 4]], depth: [1, 2] }
    CRNN-2: *quick

paper:
  dataset: tut2017
  tables: [table1, table2, grid]
  figures: [figure1]
  printed: # as in the paper
    table1:
      - [L_c, 3]
      - [L_r, 2]
      - [Pool Size, '(2, 2, 2)']
      - ['#Filters/Hidden Units', 96]
      - ['#Parameters', 688K]
    table2: # FNN, CNN, CRNN-1, CRNN-2
      - [beach, 75.3, 71.2, 72.4, 77.9]
      - [bus, 71.8, 91.0, 95.8, 96.8]
      - [cafe/restaurant, 57.7, 67.9, 64.1, 70.2]
      - [car, 97.1, 89.1, 91.3, 92.9]
      - [city_center, 90.7, 93.3, 93.6, 93.6]
      - [forest_path, 79.5, 98.1, 94.9, 96.8]
      - [grocery_store, 58.7, 84.3, 82.7, 86.5]
      - [home, 68.6, 63.8, 68.6, 65.7]
      - [library, 57.1, 77.2, 72.1, 73.4]
      - [metro_station, 91.7, 89.7, 93.6, 93.3]
      - [office, 99.7, 87.8, 89.4, 88.5]
      - [park, 70.2, 63.8, 64.7, 69.6]
      - [residential_area, 64.1, 72.8, 64.4, 68.6]
      - [train, 58.0, 46.5, 61.2, 55.1]
      - [tram, 81.7, 79.8, 74.7, 83.3]
      - [overall, 74.8, 78.4, 78.9, 80.8]
