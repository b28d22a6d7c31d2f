"""nu-SVR with an RBF kernel. Fitting uses scikit-learn; prediction needs only the tensors."""

import numpy as np

from talkprint.core.tensors import Tensors, subsample_uniformly

MAX_TRAINING_EXAMPLES = 1500


def fit_svr(inputs: np.ndarray, targets: np.ndarray) -> Tensors:
    """Standardize `inputs` (N, F), regress `targets` (N,) on them, and return the parameters."""
    from sklearn.svm import NuSVR

    mean, scale = inputs.mean(axis=0), (inputs.std(axis=0) + 1e-9) * np.sqrt(inputs.shape[1])
    indices = subsample_uniformly(range(len(inputs)), MAX_TRAINING_EXAMPLES)
    svr = NuSVR(nu=0.5, C=1, gamma=0.5).fit((inputs[indices] - mean) / scale, targets[indices])
    return {
        "centre": mean,  # the stored key of format 1
        "scale": scale,
        "vectors": svr.support_vectors_.astype(np.float32),
        "coefficients": svr.dual_coef_[0],
        "intercept": svr.intercept_,
    }


def predict_svr(svr: Tensors, inputs: np.ndarray) -> np.ndarray:
    """Return the predictions (N,) for `inputs` (N, F), given the parameters from `fit_svr`."""
    rows, vectors = (inputs - svr["centre"]) / svr["scale"], svr["vectors"]
    squared_distances = (
        (rows**2).sum(axis=1)[:, None] - 2 * rows @ vectors.T + (vectors**2).sum(axis=1)
    )
    return np.exp(-0.5 * squared_distances) @ svr["coefficients"] + svr["intercept"]
