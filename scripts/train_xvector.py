"""Train the built-in speaker embedder of diarization. Needs PyTorch.

    python scripts/train_xvector.py ../shared/data

It reads only `voices`, `an4`, the `train.csv` of `crema-d` and `noise`.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from talkprint.core.tensors import serialize_tensors
from talkprint.corpus import read_corpus
from talkprint.inference.xvector import (
    LAYERS,
    WEIGHTS_PATH,
    compute_band_energies,
    normalize_energies,
)
from talkprint.media import read
from talkprint.models.projections import fit_wccn, subtract_class_means

MANIFESTS = "voices/manifest.csv", "an4/manifest.csv", "crema-d/train.csv"
WIDTHS = 80, 128, 128, 128, 256
DIMENSION = 96
BATCH_SIZE, CROP_FRAMES = 128, 100
MARGIN, SCALE = 0.15, 24  # of the additive-margin softmax
BAND_POSITIONS = np.linspace(0, 1, 80, dtype=np.float32)


def read_energies(path):
    samples = np.concatenate([block.samples for block in read(path, video=False)])
    energies = compute_band_energies(samples)
    return energies / energies.mean()


def load_speakers(data_directory):
    """Return each speaker's energies (T, 80), with long pauses removed."""
    speakers = {}
    for manifest in MANIFESTS:
        for entry in read_corpus(data_directory / manifest):
            energies = read_energies(entry.clip)
            level = np.log(energies[:, 4:60].mean(axis=1))
            is_loud = level > np.mean(np.quantile(level, [0.1, 0.95]))
            is_speech = np.convolve(is_loud, np.ones(21), "same") > 0
            speakers.setdefault((manifest, entry.speaker), []).append(energies[is_speech])
    return [np.concatenate(clips) for clips in speakers.values()]


def draw_crops(sources, indices, rng):
    """Return one random crop (N, CROP_FRAMES, 80) of mean energy 1 from each indexed source."""
    starts = rng.integers([len(sources[index]) - CROP_FRAMES for index in indices])
    crops = np.array(
        [sources[i][s : s + CROP_FRAMES] for i, s in zip(indices, starts, strict=True)]
    )
    return crops / crops.mean(axis=(1, 2), keepdims=True)


def draw_batch(speakers, noises, labels, rng):
    """Return network inputs augmented with reverberation, noise, equalization and band limits."""
    count = len(labels)

    def draw_uniform(low, high, probability=1.0):
        values = rng.uniform(low, high, (count, 1, 1)) * (rng.random((count, 1, 1)) < probability)
        return values.astype(np.float32)

    crops = draw_crops(speakers, labels, rng)
    decay, tail = draw_uniform(0.4, 0.85, 0.3)[:, 0], 0
    for frame in range(CROP_FRAMES):
        tail = decay * (tail + 0.2 * crops[:, frame])
        crops[:, frame] += tail
    noise = draw_crops(noises, rng.integers(len(noises), size=count), rng)
    crops += noise * draw_uniform(0, 0.6, 0.5) ** 3
    gain = sum(draw_uniform(-0.8, 0.8) * np.cos(k * np.pi * BAND_POSITIONS) / k for k in (1, 2, 3))
    is_stop_band = (draw_uniform(0, 0.1, 0.3) > BAND_POSITIONS) | (
        1 - draw_uniform(0.05, 0.3, 0.3) < BAND_POSITIONS
    )
    return torch.from_numpy(
        normalize_energies(crops * np.exp(gain - np.float32(14) * is_stop_band))
    )


class XVector(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Linear(WIDTHS[index] * kernel_size, WIDTHS[index + 1], bias=False)
            for index, (kernel_size, _) in enumerate(LAYERS)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in WIDTHS[1:])
        self.projection = nn.Linear(2 * WIDTHS[-1], DIMENSION, bias=False)
        self.output_norm = nn.BatchNorm1d(DIMENSION, affine=False)

    def forward(self, hidden):
        for layer, convolution, norm in zip(LAYERS, self.convolutions, self.norms, strict=True):
            hidden = convolution(hidden.unfold(1, *layer).flatten(2))
            hidden = norm(hidden.flatten(0, 1)).relu().view(hidden.shape)
        mean = hidden.mean(1)
        deviation = ((hidden - mean[:, None]).square().mean(1) + 1e-4).sqrt()
        return self.output_norm(self.projection(torch.cat([mean, deviation], 1)))


def fold_batch_norm(linear, norm):
    """Return the weight (inputs, outputs) and the bias of `norm` applied after `linear`."""
    scale = (norm.weight if norm.affine else 1) / (norm.running_var + norm.eps).sqrt()
    bias = (norm.bias if norm.affine else 0) - norm.running_mean * scale
    return (linear.weight.T * scale).numpy(), bias.numpy()


def train_network(speakers, noises, step_count, rng):
    network, centers = XVector(), nn.Parameter(0.1 * torch.randn(len(speakers), DIMENSION))
    optimizer = torch.optim.AdamW([*network.parameters(), centers], weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, step_count, pct_start=0.1)
    for step in range(step_count):
        labels = rng.integers(len(speakers), size=BATCH_SIZE)
        embeddings = network(draw_batch(speakers, noises, labels, rng))
        cosines = functional.normalize(embeddings) @ functional.normalize(centers).T
        targets = torch.from_numpy(labels)
        margins = MARGIN * functional.one_hot(targets, len(speakers))
        loss = functional.cross_entropy(SCALE * (cosines - margins), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 250 == 0:
            print(f"step {step}: loss {loss.item():.2f}", flush=True)
    return network.eval()


@torch.no_grad()
def export_weights(network, speakers, noises, rng):
    """Return the folded weights, with within-class covariance normalization of the output."""
    weights = {}
    for index, layer in enumerate(zip(network.convolutions, network.norms, strict=True)):
        weights[f"weight{index}"], weights[f"bias{index}"] = fold_batch_norm(*layer)
    classes = [
        network(draw_batch(speakers, noises, np.full(16, label), rng)).numpy()
        for label in range(len(speakers))
    ]
    whitening = fit_wccn(subtract_class_means(classes), ridge=0.3)
    projection, offset = fold_batch_norm(network.projection, network.output_norm)
    weights |= {"projection": projection @ whitening, "offset": offset @ whitening}
    return {name: array.astype(np.float16) for name, array in weights.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--steps", type=int, default=1500)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    speakers = [s for s in load_speakers(arguments.data_directory) if len(s) > 2 * CROP_FRAMES]
    noises = [read_energies(path) for path in sorted(arguments.data_directory.glob("noise/*.ogg"))]
    print(f"{len(speakers)} speakers, {sum(map(len, speakers)) / 360_000:.1f} h", flush=True)
    network = train_network(speakers, noises, arguments.steps, rng)
    weights = export_weights(network, speakers, noises, rng)
    WEIGHTS_PATH.write_bytes(serialize_tensors({"xvector": weights}))


if __name__ == "__main__":
    main()
