"""The baseline Gaussian mixture, with scikit-learn."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture


def fit_mixture(frames, components, max_iter=40, means=None, tol=1e-3):
    if means is None:
        means = KMeans(components, random_state=0).fit(frames).cluster_centers_
    return GaussianMixture(
        components,
        covariance_type="diag",
        reg_covar=1e-3,
        max_iter=max_iter,
        tol=tol,
        init_params="random_from_data",  # the cheapest, as all three starts are given
        means_init=means,
        weights_init=np.full(components, 1 / components),
        precisions_init=np.tile(1 / (frames.var(axis=0) + 1e-3), (components, 1)),
    ).fit(frames)
