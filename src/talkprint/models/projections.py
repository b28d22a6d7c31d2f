"""Linear projections (PCA, LDA, WCCN, NAP, count sketch) and vector comparisons."""

import hashlib

import numpy as np


def l2_normalize(vectors: np.ndarray, axis: int = -1) -> np.ndarray:
    """Scale `vectors` to unit length along `axis`. A zero vector stays zero."""
    return vectors / (np.linalg.norm(vectors, axis=axis, keepdims=True) + 1e-9)


def compute_log_proximity(points: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Return the negative log Euclidean distance (P,) from each of `points` (P, D) to `point`.

    Unlike cosine similarity, it is invariant to a channel offset that all the vectors share.
    """
    differences = points - point
    return -0.5 * np.log(np.einsum("pd,pd->p", differences, differences) + 0.01)


def apply_count_sketch(vector: np.ndarray, width: int) -> np.ndarray:
    """Reduce `vector` (D,) to (min(D, width),), approximately preserving inner products."""
    if len(vector) <= width:
        return vector
    sign_bytes = hashlib.shake_128().digest(len(vector))  # stored search indexes depend on these
    signed = np.where(np.frombuffer(sign_bytes, np.int8) < 0, -vector, vector).astype(np.float32)
    return np.pad(signed, (0, -len(vector) % width)).reshape(-1, width).sum(axis=0)


def fit_pca(deviations: np.ndarray, axis_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `axis_count` unit axes (A, D) of centered rows (N, D), and variances (A,)."""
    use_gram_matrix = len(deviations) < deviations.shape[1]  # then it is the smaller matrix
    rows = deviations if use_gram_matrix else deviations.T
    eigenvalues, eigenvectors = np.linalg.eigh(rows @ rows.T)
    largest = np.argsort(-eigenvalues)[: max(1, axis_count)]
    eigenvalues, eigenvectors = eigenvalues[largest], eigenvectors[:, largest]
    axes = l2_normalize(eigenvectors.T @ deviations) if use_gram_matrix else eigenvectors.T.copy()
    return axes, eigenvalues.clip(0) / len(deviations)


def fit_nap(deviations: np.ndarray, axis_count: int, *, variance_ratio: float = 1) -> np.ndarray:
    """Fit a soft nuisance attribute projection to within-class `deviations` (N, D).

    Args:
        axis_count: The number of principal axes to attenuate. Other directions are unchanged.
        variance_ratio: Their variance afterwards, relative to the smallest of their variances.

    Returns:
        The scaled axes (<= axis_count, D) for `apply_nap`.
    """
    axes, variances = fit_pca(deviations, axis_count)
    gains = np.sqrt(variance_ratio * (variances[-1] + 1e-12) / (variances + 1e-12))
    return (axes * np.sqrt(1 - gains)[:, None]).astype(np.float32)


def apply_nap(vectors: np.ndarray, nuisance_axes: np.ndarray) -> np.ndarray:
    """Attenuate `vectors` (..., D) along the `nuisance_axes` (A, D) from `fit_nap`."""
    return vectors - (vectors @ nuisance_axes.T) @ nuisance_axes


def subtract_class_means(classes: list[np.ndarray]) -> np.ndarray:
    """Center each class's rows (N_i, D) on its own mean, and concatenate them."""
    return np.concatenate([rows - rows.mean(axis=0) for rows in classes])


def fit_wccn(deviations: np.ndarray, *, ridge: float) -> np.ndarray:
    """Return the whitening matrix (D, D) of centered rows (N, D).

    Args:
        ridge: Added to each eigenvalue, as a fraction of their mean.
    """
    variances, axes = np.linalg.eigh(deviations.T @ deviations / len(deviations))
    return axes / np.sqrt(variances.clip(0) + ridge * variances.mean() + 1e-9)


def fit_lda(classes: list[np.ndarray], axis_count: int, *, ridge: float = 0.05) -> np.ndarray:
    """Return the LDA matrix (D, A) of equally weighted `classes`, each (N_i, D).

    A is at most `axis_count` and less than the number of classes. `ridge` is as in `fit_wccn`.
    """
    whitening = fit_wccn(subtract_class_means(classes), ridge=ridge)
    class_means = np.array([rows.mean(axis=0) for rows in classes]) @ whitening
    axes = np.linalg.svd(class_means - class_means.mean(axis=0), full_matrices=False)[2]
    return whitening @ axes[: min(axis_count, len(classes) - 1)].T
