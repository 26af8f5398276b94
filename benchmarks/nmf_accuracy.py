"""Robust NMF on corrupted ORL faces, beside the tables of Guan et al. (arXiv 1906.00495).

Run ``python -m benchmarks.nmf_accuracy``, with STEADFIT_DATA set. It prints Markdown.
"""

import argparse
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from benchmarks.cases import reference
from steadfit import NMF

RANK = 40
LOSSES = (
    *("squared", "kl", "l21", "huber", "absolute", "hypersurface"),
    *("cauchy", "welsch", "bisquare", "truncated_cauchy", "adaptive"),
)

# The paper's L2, L2,1, RNMF-L1, L1, Cauchy, CIM and truncated Cauchy columns. Its RNMF-L1 and its
# Huber are the same loss at different corners, so the better of the two stands for "huber".
SHARES = (5, 10, 20, 30, 40, 50, 60)
TABLE_3 = {
    "squared": (12.51, 15.36, 20.30, 24.44, 28.30, 31.51, 24.28),
    "l21": (14.50, 16.44, 19.99, 23.33, 26.59, 29.46, 31.92),
    "huber": (12.00, 12.03, 12.29, 13.24, 17.23, 21.71, 26.33),
    "absolute": (11.33, 11.50, 11.98, 13.25, 16.75, 22.49, 29.62),
    "welsch": (13.05, 12.25, 12.18, 13.86, 18.94, 28.54, 39.10),
    "truncated_cauchy": (12.37, 12.27, 12.00, 11.80, 12.35, 22.97, 35.26),
}
SIDES = (10, 12, 14, 16, 18, 20, 22)
TABLE_4_ACCURACY = {
    "squared": (17.10, 17.38, 17.25, 17.25, 17.00, 17.15, 16.75),
    "l21": (17.20, 17.10, 17.45, 17.20, 16.90, 17.20, 16.88),
    "huber": (17.50, 17.33, 17.35, 17.25, 16.95, 17.15, 16.90),
    "absolute": (17.65, 17.33, 17.70, 17.43, 16.88, 17.08, 16.95),
    "cauchy": (19.27, 18.57, 19.03, 18.36, 17.90, 17.40, 17.73),
    "welsch": (58.48, 56.05, 26.88, 21.18, 23.93, 22.33, 25.38),
    "truncated_cauchy": (57.80, 58.23, 55.38, 47.30, 42.93, 37.48, 30.05),
}
TABLE_4_NMI = {
    "squared": (39.80, 39.43, 39.43, 39.72, 39.06, 39.25, 38.82),
    "l21": (39.71, 39.90, 39.92, 39.82, 39.73, 39.56, 39.14),
    "huber": (39.47, 39.46, 39.11, 39.37, 38.67, 38.59, 38.45),
    "absolute": (38.87, 38.79, 39.18, 38.90, 38.20, 38.52, 38.59),
    "cauchy": (39.27, 38.96, 39.18, 19.01, 38.48, 38.08, 38.69),
    "welsch": (75.41, 73.36, 46.63, 42.40, 45.21, 43.64, 46.39),
    "truncated_cauchy": (73.94, 74.31, 71.94, 65.39, 61.84, 57.57, 50.98),
}


def salt_and_pepper(clean, percent, rng):
    hit = rng.random(clean.shape) < percent / 100
    return np.where(hit, clean.max() * rng.integers(2, size=clean.shape), clean)


def random_values(clean, percent, rng):
    hit = rng.random(clean.shape) < percent / 100
    return np.where(hit, rng.uniform(0, clean.max(), clean.shape), clean)


def bad_bands(clean, percent, rng):
    """Random values in a fifth of the columns."""
    bands = rng.permutation(clean.shape[1]) < clean.shape[1] // 5
    return np.where(bands, random_values(clean, percent, rng), clean)


def blocks(clean, side, rng):
    images = clean.reshape(-1, 32, 32).copy()
    for image, (top, left) in zip(
        images, rng.integers(33 - side, size=(len(images), 2)), strict=True
    ):
        image[top : top + side, left : left + side] = 550
    return images.reshape(clean.shape)


def error(clean, W, H):
    return 100 * np.linalg.norm(clean - W @ H) / np.linalg.norm(clean)


def clustering(labels, W, H):
    """Accuracy and normalised mutual information of k-means on W as it is returned, in percent."""
    found = KMeans(RANK, n_init=10, random_state=0).fit_predict(W)
    table = contingency_matrix(labels, found)
    matched = table[linear_sum_assignment(-table)].sum()
    return 100 * matched / len(labels), 100 * normalized_mutual_info_score(labels, found)


def measure(clean, corrupt, levels, score, losses, n_seeds, rank=RANK):
    """The mean score of each loss at each level, with default settings."""

    def one(loss, level, seed):
        model = NMF(rank, loss=loss, random_state=seed)
        W = model.fit_transform(corrupt(clean, level, np.random.default_rng(seed)))
        return score(W, model.components_)

    return {
        loss: np.mean([[one(loss, level, seed) for level in levels] for seed in range(n_seeds)], 0)
        for loss in losses
    }


def print_table(title, heads, ours, paper):
    print(f"\n## {title}\n\n| loss | {' | '.join(heads)} |\n|{' --- |' * (len(heads) + 1)}")
    for loss, row in ours.items():
        published = [f" ({value:.2f})" for value in paper.get(loss, ())] or [""] * len(row)
        cells = (f"{value:.2f}{theirs}" for value, theirs in zip(row, published, strict=True))
        print(f"| `{loss}` | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--losses", nargs="+", choices=LOSSES, default=LOSSES)
    options = parser.parse_args()
    run = partial(measure, losses=options.losses, n_seeds=options.seeds)
    orl = np.load(reference("nmf/orl32.npz"))
    faces, labels = orl["X"].astype(float), orl["y"]
    spectra = np.load(reference("nmf/samson.npz"))["X"].astype(float)

    found = run(faces, salt_and_pepper, SHARES, partial(error, faces))
    print_table("Salt and pepper: error, %", [f"{p}%" for p in SHARES], found, TABLE_3)
    found = run(faces, blocks, SIDES, partial(clustering, labels))
    for column, (name, paper) in enumerate([("accuracy", TABLE_4_ACCURACY), ("NMI", TABLE_4_NMI)]):
        part = {loss: scores[:, column] for loss, scores in found.items()}
        print_table(f"Blocks: clustering {name}, %", [f"{b} × {b}" for b in SIDES], part, paper)
    shares = (0, 20, 40)
    heads = [f"{p}%" for p in shares]
    found = run(faces, random_values, shares, partial(error, faces))
    print_table("Faces with random values: error, %", heads, found, {})
    found = run(spectra, bad_bands, shares, partial(error, spectra), rank=3)
    print_table("Samson spectra with bad bands: error, %", heads, found, {})


if __name__ == "__main__":
    main()
