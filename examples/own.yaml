# From this directory: scenebench run --configfile own.yaml
features:
  octaves: { base: "own:octaves", seconds: 0.04 }
studies:
  own:
    systems:
      pooled:
        features: [octaves]
        model: own:Pooled
        params: { max_epochs: 30, learning_rate: 0.02 }
        grid: { units: [16, 64] }
      neighbours:
        features: [summary]
        model: sklearn.neighbors.KNeighborsClassifier
        grid: { n_neighbors: [1, 5] }
