"""Train and calibrate the audio-visual synchrony network. Needs PyTorch.

    python scripts/train_synchrony.py ../shared/data

It reads only the `train.csv` of `crema-d`, `grid`, the GRID clips of `single-clips`, and `noise`,
and adds synthetic speakers. Every sixth `crema-d` speaker is held out for the calibration.
"""

import argparse
from collections import Counter
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize
from synchrony_augmentation import (
    MAX_OFFSET_STEPS,
    WINDOW_STEPS,
    Utterance,
    add_noise,
    sample_window,
)
from torch import nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from talkprint.core.tensors import serialize_tensors, upcast_tensors
from talkprint.corpus import read_corpus
from talkprint.degradations import Reverberation
from talkprint.features import Stream, extract_features, synchrony
from talkprint.features import synchrony_network as network
from talkprint.features.audio.spectra import FilterBank, FilterBankConfig
from talkprint.features.synchrony_inputs import AUDIO_BAND_COUNT, pool_band_energies, smooth_rows
from talkprint.media import SAMPLE_RATE, Clip, read
from talkprint.synthetic import SyntheticSpeaker

CREMA_OFFSET_SECONDS = -0.04  # the audio of this corpus is early, relative to GRID's
SPATIAL_WIDTHS, PROJECTION_WIDTH, TEMPORAL_WIDTH = (16, 32), 48, 64
GROUP_COUNT, GROUP_SIZE = 5, 4  # a batch has groups of utterances of one speaker each
CONTRASTIVE_WINDOW_STEPS = 5
DROPOUT = 0.1
OFFSET_COUNT = len(synchrony.OFFSETS_MS)


def compute_energies(blocks, offset_seconds=0.0):
    bank = FilterBank(32, 10, {"mel": FilterBankConfig(40)})
    for block in blocks:
        bank.add(block)
    mel = bank.finish()["mel"]
    return Stream(mel.times - offset_seconds, pool_band_energies(mel.values))


def load_utterances(rows, rng, offset_seconds=0.0):
    """Return the (speaker, text, clip) `rows` that have tracked lips, as one list per speaker."""
    utterances = []
    for speaker, text, clip in rows:
        frames = extract_features(clip, audio=False).streams.get("mouth_frames")
        if frames and frames.seconds > 1:
            blocks = list(read(clip, video=False))
            rooms = [Reverberation(rng.uniform(0, 12))(blocks, rng) for _ in range(2)]
            energies = [compute_energies(version, offset_seconds) for version in (blocks, *rooms)]
            utterances.append(Utterance(speaker, text, frames, energies))
    key = attrgetter("speaker")
    return [list(group) for _, group in groupby(sorted(utterances, key=key), key)]


def load_corpora(data_directory, rng):
    """Return the speakers of crema-d, the other speakers, and the energies of the noises."""
    crema = [(e.speaker, e.text, e.clip) for e in read_corpus(data_directory / "crema-d/train.csv")]
    grid = [(e.speaker, e.text, e.clip) for e in read_corpus(data_directory / "grid")]
    grid += [
        ("single", path.name, path) for path in sorted(data_directory.glob("single-clips/grid-*"))
    ]
    synthetic = (
        (f"synthetic{seed % 2}", text, SyntheticSpeaker(seed).synthesize_clip(text, take))
        for seed in range(1000, 1020)
        for take, text in enumerate(map(" ".join, rng.integers(10**6, size=(3, 5)).astype(str)))
    )
    white = Clip(audio=0.1 * rng.standard_normal(5 * SAMPLE_RATE), sample_rate=SAMPLE_RATE)
    noises = [*sorted(data_directory.glob("noise/*.ogg")), *[white] * 8]
    return (
        load_utterances(crema, rng, CREMA_OFFSET_SECONDS),
        load_utterances(grid, rng) + load_utterances(synthetic, rng),
        [compute_energies(read(noise)).values for noise in noises],
    )


def export_layer(name, convolution):
    """Return the weights as (kernel taps x input channels, output channels)."""
    weight = convolution.weight.movedim(1, -1).flatten(1).T
    return {f"{name}.weight": weight, f"{name}.bias": convolution.bias}


def export_blocks(prefix, blocks):
    tensors = {}
    for index, (convolution, normalization, _) in enumerate(blocks):
        tensors |= export_layer(f"{prefix}{index}", fuse_conv_bn_eval(convolution, normalization))
    return tensors


class TemporalEncoder(nn.Module):
    def __init__(self, input_width, layers):
        super().__init__()
        widths = input_width, *[TEMPORAL_WIDTH] * (len(layers) - 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(width, TEMPORAL_WIDTH, size, padding="same", dilation=dilation),
                nn.BatchNorm1d(TEMPORAL_WIDTH),
                nn.ReLU(),
            )
            for width, (size, dilation) in zip(widths, layers, strict=True)
        )
        self.output = nn.Conv1d(TEMPORAL_WIDTH, network.EMBEDDING_DIMENSION, 1)

    def forward(self, inputs):
        hidden = inputs.mT
        for index, block in enumerate(self.blocks):
            outputs = functional.dropout1d(block(hidden), DROPOUT, self.training)
            hidden = hidden + outputs if index else outputs
        outputs = self.output(hidden).mT
        return outputs / (outputs.square().sum(-1, keepdim=True) + network.NORM_SOFTENING).sqrt()

    def export_tensors(self):
        return export_blocks("temporal", self.blocks) | export_layer("output", self.output)


class MouthEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        shapes = zip(
            (4, *SPATIAL_WIDTHS), SPATIAL_WIDTHS, network.SPATIAL_KERNEL_SIZES, strict=False
        )
        blocks = (
            nn.Sequential(
                nn.Conv2d(inputs, outputs, size, stride=2, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(inplace=True),
            )
            for inputs, outputs, size in shapes
        )
        self.spatial = nn.Sequential(*blocks).to(memory_format=torch.channels_last)
        self.projection = nn.Linear(5 * 5 * SPATIAL_WIDTHS[-1], PROJECTION_WIDTH, bias=False)
        self.temporal = TemporalEncoder(PROJECTION_WIDTH, network.MOUTH_LAYERS)
        smoothing = smooth_rows(np.eye(WINDOW_STEPS), network.NORMALIZATION_SIGMA_STEPS)
        self.smoothing = torch.from_numpy(smoothing)

    def forward(self, inputs):
        maps = self.spatial(inputs.flatten(0, 1).movedim(-1, 1)).movedim(1, -1)
        hidden = maps.reshape(*inputs.shape[:2], -1)
        hidden = self.projection(functional.dropout(hidden, DROPOUT, self.training))
        hidden = hidden - self.smoothing @ hidden
        power = self.smoothing @ hidden.square().mean(-1, keepdim=True)
        return self.temporal(hidden / (power + network.POWER_FLOOR).sqrt())

    def export_tensors(self):
        tensors = export_blocks("spatial", self.spatial) | self.temporal.export_tensors()
        return tensors | {"projection.weight": self.projection.weight.T}


class SynchronyNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.mouth = MouthEncoder()
        self.audio = TemporalEncoder(AUDIO_BAND_COUNT, network.AUDIO_LAYERS)
        self.log_scales = nn.Parameter(torch.tensor([2.3, 3.2]))
        self.margin = nn.Parameter(torch.tensor(0.3))

    def compute_loss(self, mouth_inputs, audio_inputs):
        """InfoNCE over 200 ms windows, plus a logistic loss on whole windows at any offset.

        The negatives are the other offsets, and the other utterances of the same speaker.
        """
        mouths = self.mouth(mouth_inputs).unflatten(0, (GROUP_COUNT, GROUP_SIZE))
        audios = self.audio(audio_inputs).unflatten(0, (GROUP_COUNT, GROUP_SIZE))
        indices = 2 * torch.arange(WINDOW_STEPS)[:, None] + torch.arange(OFFSET_COUNT)
        products = torch.einsum("gmtd,gaud->gmatu", mouths, audios)
        # (group, mouth, audio, step, offset)
        similarities = products.gather(4, indices.expand(*products.shape[:3], -1, -1))
        window_scale, clip_scale = self.log_scales.exp()

        logits = window_scale * similarities.unfold(3, CONTRASTIVE_WINDOW_STEPS, 2).mean(-1)
        aligned = logits[..., MAX_OFFSET_STEPS - 1 : MAX_OFFSET_STEPS + 2].logsumexp(-1)
        totals = logits.logsumexp((1, 4)).mean() + logits.logsumexp((2, 4)).mean()
        contrastive_loss = totals / 2 - aligned.diagonal(0, 1, 2).mean()

        llrs = (clip_scale * (similarities.mean(3) - self.margin)).logsumexp(-1)
        llrs, genuine = llrs - np.log(OFFSET_COUNT), torch.eye(GROUP_SIZE, dtype=torch.bool)
        misses, false_alarms = -llrs[:, genuine], llrs[:, ~genuine]
        clip_loss = functional.softplus(misses).mean() + functional.softplus(false_alarms).mean()
        return contrastive_loss + clip_loss / 4

    def export_weights(self):
        self.eval()
        return {
            name: {key: t.detach().half().numpy() for key, t in encoder.export_tensors().items()}
            for name, encoder in (("mouth", self.mouth), ("audio", self.audio))
        }


def sample_group(utterances, rng):
    """Draw repeated sentences less often: two sentences are two thirds of crema-d."""
    counts = Counter(utterance.text for utterance in utterances)
    weights = np.array([counts[utterance.text] ** -0.75 for utterance in utterances])
    return rng.choice(utterances, GROUP_SIZE, replace=False, p=weights / weights.sum())


def train_network(crema_speakers, other_speakers, noises, step_count, rng):
    model = SynchronyNetwork()
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, foreach=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, step_count, pct_start=0.1)
    babble = [utterance.energies[0].values for group in crema_speakers for utterance in group]
    losses = []
    for step in range(1, step_count + 1):
        corpora = other_speakers, *[crema_speakers] * (GROUP_COUNT - 1)
        windows = [
            sample_window(utterance, noises, babble, rng)
            for speakers in corpora
            for utterance in sample_group(speakers[rng.integers(len(speakers))], rng)
        ]
        inputs = (torch.from_numpy(np.array(arrays)) for arrays in zip(*windows, strict=True))
        loss = model.compute_loss(*inputs)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 200 == 0:
            print(f"Step {step}: loss {np.mean(losses[-200:]):.3f}", flush=True)
    return model


def fit_calibration(weights, speakers, noises, rng):
    """Minimize Cllr on genuine clips against dubs of the same speaker, half of them in noise."""

    def with_calibration(scale, bias):
        return weights | {"calibration": {"scale": np.float32(scale), "bias": np.float32(bias)}}

    babble = [utterance.energies[0].values for group in speakers for utterance in group]
    genuine, dubs = [], []
    for utterances in speakers:
        mouths = [synchrony.embed_mouth(u.mouth_frames, weights) for u in utterances]
        for audio_index, utterance in enumerate(utterances):
            energies = utterance.energies[0]
            mel = np.log(add_noise(energies.values, noises, babble, rng)).repeat(2, axis=1)
            times = energies.times + CREMA_OFFSET_SECONDS
            audio = synchrony.embed_audio(Stream(times, mel), weights)
            for mouth_index, mouth in enumerate(mouths):
                steps = synchrony.score_steps(mouth, audio, with_calibration(1, 0))
                total = steps.values.sum(axis=0, keepdims=True)
                (genuine if mouth_index == audio_index else dubs).append(total)

    def compute_cllr(parameters):
        scale, bias = parameters
        unbiased = with_calibration(1, 0)
        genuine_llrs, dub_llrs = (
            np.array([synchrony.pool_steps(Stream([0], scale * t), unbiased).llr for t in totals])
            for totals in (genuine, dubs)
        )
        losses = np.logaddexp(0, -genuine_llrs - bias), np.logaddexp(0, dub_llrs + bias)
        return sum(map(np.mean, losses)) / (2 * np.log(2))

    result = minimize(compute_cllr, [0.1, -3], method="Nelder-Mead", tol=1e-2)
    print(f"Scale and bias {result.x.round(3)}: Cllr {result.fun:.3f} on held-out speakers")
    return with_calibration(*result.x)["calibration"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--output", type=Path, default=network.WEIGHTS_PATH)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    crema_speakers, other_speakers, noises = load_corpora(arguments.data_directory, rng)
    held_out = crema_speakers[2::6]
    del crema_speakers[2::6]
    model = train_network(crema_speakers, other_speakers, noises, arguments.steps, rng)
    weights = model.export_weights()
    upcast = {name: upcast_tensors(tensors) for name, tensors in weights.items()}
    weights["calibration"] = fit_calibration(upcast, held_out, noises, rng)
    arguments.output.write_bytes(serialize_tensors(weights))
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
