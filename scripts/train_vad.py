"""Train the built-in voice activity network. Needs PyTorch.

Speech comes from the training sets (voices, an4, grid, crema-d/train.csv) and from synthetic
speakers. Non-speech comes from the noise set and from non_speech_synthesis.py. Examples are mixed
as band energies, so each step draws new ones at little cost.

Usage: python scripts/train_vad.py [--steps N] [--cache FILE]
"""

import argparse
import os
from pathlib import Path

import non_speech_synthesis as synthesis
import numpy as np
import torch
from non_speech_synthesis import add_reverberation, draw_log_uniform, draw_smooth_curve
from torch.nn.utils import fuse_conv_bn_weights

from talkprint import read_corpus
from talkprint.core.tensors import deserialize_tensors, serialize_tensors
from talkprint.core.vad_network import (
    BAND_COUNT,
    DILATIONS,
    POOLED_BANDS,
    STRIDE_BANDS,
    STRIDE_FRAMES,
    WEIGHTS_PATH,
    compute_network_inputs,
    compute_vad_energies,
)
from talkprint.features.streams import compute_moving_average
from talkprint.media import SAMPLE_RATE, read
from talkprint.synthetic import SyntheticSpeaker

SHARED = Path(os.environ.get("TALKPRINT_SHARED", Path(__file__).resolve().parents[2] / "shared"))
CLIP_COUNTS = {"voices": 600, "an4": 200, "grid": 30, "crema-d/train.csv": 300}
SYNTHETIC_SPEAKER_COUNT = 80
SYNTHESIZERS = {
    "stationary": (synthesis.synthesize_stationary_noise, 80),
    "hum": (synthesis.synthesize_hum, 100),
    "tones": (synthesis.synthesize_tones, 200),
    "instrument": (synthesis.synthesize_instrument, 500),
    "percussion": (synthesis.synthesize_percussion, 150),
    "modulated": (synthesis.synthesize_modulated_noise, 100),
}
EVENT_PRIORS = {"music": 0.35, "tones": 0.17, "recorded": 0.3, "hum": 0.06, "modulated": 0.06}
EVENT_PRIORS["percussion"] = 1 - sum(EVENT_PRIORS.values())
DIGITS = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"
CHANNEL_COUNT, BATCH_FRAMES = 48, 5760
IGNORED = -1  # the label of frames that contribute no loss
# Converts pre-emphasized band energies to approximate power, in which SNRs are defined.
BAND_HZ = 700 * np.expm1(np.linspace(np.log1p(60 / 700), np.log1p(7600 / 700), 66))[1:-1]
POWER_WEIGHTS = np.abs(1 - 0.97 * np.exp(2j * np.pi * BAND_HZ / SAMPLE_RATE)) ** -2


def decode_audio(clip):
    return np.concatenate([block.samples for block in read(clip, video=False)])[: 10 * SAMPLE_RATE]


def compute_energies(samples):
    """Return mel energies (T, 64) with a mean power of 1."""
    energies = compute_vad_energies((samples / np.abs(samples).max()).astype(np.float32))
    return (energies / (energies @ POWER_WEIGHTS).mean()).astype(np.float32)


def change_speed(samples, factor):
    return np.interp(np.arange(0, len(samples), factor), np.arange(len(samples)), samples)


def label_speech(energies):
    """Return labels (T,) by the level of a clean utterance. Frames next to speech are ignored."""
    level = np.log(compute_moving_average(energies @ POWER_WEIGHTS**0.5, 5) + 1e-12)
    noise_level, peak_level = np.quantile(level, [0.05, 0.98])
    is_speech = level > max(noise_level + 0.3 * (peak_level - noise_level), peak_level - 7)
    is_speech &= compute_moving_average(is_speech, 31) > 0.25  # not an isolated click
    return np.where(is_speech, 1, IGNORED * (compute_moving_average(is_speech, 41) > 0))


def prepare_sources(rng):
    """Return {kind: {index: energies}}. Speech has its labels in an extra column."""
    utterances = [
        decode_audio(entries[index].clip)
        for corpus, count in CLIP_COUNTS.items()
        for entries in [read_corpus(SHARED / "data" / corpus)]
        for index in rng.permutation(len(entries))[:count]
    ]
    for seed in range(1000, 1000 + SYNTHETIC_SPEAKER_COUNT):
        utterances.append(
            SyntheticSpeaker(seed).synthesize_audio(" ".join(rng.choice(DIGITS, 6)), seed)
        )
    sources = {"speech": [], "recorded": []}
    for samples in utterances:
        energies = compute_energies(samples)
        labels = label_speech(energies)
        if rng.random() < 0.25:
            energies = compute_energies(add_reverberation(rng, samples))
        sources["speech"].append(np.column_stack([energies, labels]).astype(np.float32))
    for path in sorted((SHARED / "data/noise").glob("*.ogg")):
        samples = np.trim_zeros(decode_audio(path))
        for factor in 0.7, 0.8, 0.9, 1, 1.12, 1.25, 1.4:
            sources["recorded"].append(compute_energies(change_speed(samples, factor)))
    for kind, (synthesize, count) in SYNTHESIZERS.items():
        waveforms = (synthesize(rng, 4 * SAMPLE_RATE) for _ in range(count))
        sources[kind] = [
            compute_energies(add_reverberation(rng, samples) if rng.random() < 0.4 else samples)
            for samples in waveforms
        ]
    return {kind: {str(i): a for i, a in enumerate(arrays)} for kind, arrays in sources.items()}


class ExampleMixer:
    """Draws labeled mixtures of speech, non-speech events, silence and background noise."""

    def __init__(self, sources, rng):
        self.sources = {kind: list(arrays.values()) for kind, arrays in sources.items()}
        self.rng = rng

    def draw_gain(self, min_db, max_db):
        return 10 ** (self.rng.uniform(min_db, max_db) / 10)

    def draw_excerpt(self, kind, frame_count):
        """Return a looped excerpt with a random tempo and frequency shift."""
        source = self.sources[kind][self.rng.integers(len(self.sources[kind]))]
        positions = np.arange(frame_count) * draw_log_uniform(self.rng, 0.8, 1.25)
        excerpt = source[(positions.astype(int) + self.rng.integers(len(source))) % len(source)]
        bands = np.arange(BAND_COUNT) + self.rng.choice([-2, -1, 0, 0, 0, 1, 2])
        excerpt[:, :BAND_COUNT] = excerpt[:, bands.clip(0, BAND_COUNT - 1)]
        return excerpt

    def draw_event(self, frame_count):
        kind = self.rng.choice(list(EVENT_PRIORS), p=list(EVENT_PRIORS.values()))
        if kind != "music":
            return self.draw_excerpt(kind, frame_count)
        stems = ["instrument"] * self.rng.integers(1, 5) + ["percussion"] * self.rng.integers(3)
        return sum(self.draw_excerpt(stem, frame_count) * self.draw_gain(-14, 0) for stem in stems)

    def draw_speech(self, frame_count):
        """Return the energies and labels of speech, often in noise."""
        excerpt = self.draw_excerpt("speech", frame_count)
        energies, labels, choice = excerpt[:, :-1], excerpt[:, -1], self.rng.random()
        if choice < 0.25:
            noise = self.draw_excerpt("stationary", frame_count) * self.draw_gain(-20, 13)
        elif choice < 0.5:
            noise = self.draw_event(frame_count) * self.draw_gain(-25, 5)
        elif choice < 0.6:  # babble is itself speech, so its pauses are ignored
            count = self.rng.integers(2, 9)
            babble = sum(self.draw_excerpt("speech", frame_count)[:, :-1] for _ in range(count))
            noise, labels = babble / count * self.draw_gain(-10, 10), np.where(labels, labels, -1)
        else:
            return energies, labels
        # Speech that is masked in every band cannot be detected.
        is_masked = (energies < 0.5 * noise.mean(axis=0)).all(axis=1)
        return energies + noise, np.where(is_masked & (labels == 1), IGNORED, labels)

    def draw_example(self, frame_count):
        """Return network inputs (T, bands, 2) and labels (T,)."""
        rng, energies, labels = self.rng, [], []
        cuts = np.unique([0, *rng.integers(frame_count, size=rng.integers(3)), frame_count])
        for length in np.diff(cuts):
            choice, segment_labels = rng.random(), np.zeros(length)
            if choice < 0.5:
                segment, segment_labels = self.draw_speech(length)
            elif choice < 0.91:
                segment = self.draw_event(length)
            else:
                segment = self.draw_excerpt("stationary", length) * (choice < 0.96)
            energies.append(segment * self.draw_gain(-10, 10))
            labels.append(segment_labels)
        mixture = np.concatenate(energies)
        if rng.random() < 0.5:
            mixture += self.draw_excerpt("stationary", frame_count) * self.draw_gain(-55, -15)
        response = np.exp(rng.uniform(0, 1.3) * draw_smooth_curve(rng, BAND_COUNT, 6))
        if rng.random() < 0.4:  # a telephone or a low sample rate
            low_hz, high_hz = rng.uniform(50, 400), rng.choice([3400, 3800, rng.uniform(3e3, 7e3)])
            passband = 1 / (1 + (low_hz / BAND_HZ) ** 8) / (1 + (BAND_HZ / high_hz) ** 60)
            response *= passband + self.draw_gain(-60, -35)
        return compute_network_inputs((mixture * response).astype(np.float32)), np.hstack(labels)


class ConvolutionLayer(torch.nn.Sequential):
    def __init__(self, input_count, output_count, kernel_size, stride=1, dilation=1):
        padding = dilation * (kernel_size[0] // 2), kernel_size[1] // 2
        super().__init__(
            torch.nn.Conv2d(input_count, output_count, kernel_size, stride, padding, (dilation, 1)),
            torch.nn.BatchNorm2d(output_count, momentum=0.02),
            torch.nn.ReLU(inplace=True),
        )

    def export_weights(self):
        """Return the kernel (frames, bands, input, output) and bias, with batch norm folded in."""
        convolution, norm, _ = self
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        kernel, bias = fuse_conv_bn_weights(convolution.weight, convolution.bias, *statistics)
        return kernel.permute(2, 3, 1, 0), bias


class VadNetwork(torch.nn.Module):
    """The network that `compute_speech_probability` runs."""

    def __init__(self):
        super().__init__()
        self.input = ConvolutionLayer(2, 8, (5, 3), (STRIDE_FRAMES, 1))
        self.spectral = ConvolutionLayer(8, 16, (3, 3), (1, STRIDE_BANDS))
        pooled_count = 16 * BAND_COUNT // STRIDE_BANDS // POOLED_BANDS
        self.projection = ConvolutionLayer(pooled_count, CHANNEL_COUNT, (1, 1))
        self.blocks = torch.nn.ModuleList(
            ConvolutionLayer(CHANNEL_COUNT, CHANNEL_COUNT, (3, 1), dilation=dilation)
            for dilation in DILATIONS
        )
        self.output = torch.nn.Linear(CHANNEL_COUNT, 1)

    def forward(self, inputs):
        hidden = self.spectral(self.input(inputs.permute(0, 3, 1, 2)))
        pooled = torch.nn.functional.avg_pool2d(hidden, (1, POOLED_BANDS))
        hidden = self.projection(pooled.permute(0, 2, 3, 1).flatten(2).transpose(1, 2)[..., None])
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.output(hidden[..., 0].transpose(1, 2))[..., 0]


def save_weights(network, path):
    tensors = {"output.weight": network.output.weight[0], "output.bias": network.output.bias}
    for name, layer in network.named_modules():
        if isinstance(layer, ConvolutionLayer):
            tensors[f"{name}.weight"], tensors[f"{name}.bias"] = layer.export_weights()
    arrays = {name: tensor.detach().half().numpy() for name, tensor in tensors.items()}
    path.write_bytes(serialize_tensors({"vad": arrays}))


def train_network(mixer, step_count, output_path):
    torch.manual_seed(0)
    network, losses = VadNetwork().to(memory_format=torch.channels_last), []
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, step_count, pct_start=0.1)
    for step in range(1, step_count + 1):
        frame_count = mixer.rng.choice([60, 120, 180, 240])
        examples = [mixer.draw_example(frame_count) for _ in range(BATCH_FRAMES // frame_count)]
        inputs, labels = (torch.tensor(np.float32(part)) for part in zip(*examples, strict=True))
        labels = labels[:, ::STRIDE_FRAMES]
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            network(inputs)[labels != IGNORED], labels[labels != IGNORED]
        )
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 200 == 0 or step == step_count:
            print(f"step {step}: loss {np.mean(losses[-200:]):.4f}", flush=True)
            save_weights(network, output_path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1600)
    parser.add_argument("--cache", type=Path, help="a file that keeps the sources between runs")
    parser.add_argument("--output", type=Path, default=WEIGHTS_PATH)
    arguments = parser.parse_args()
    if arguments.cache and arguments.cache.exists():
        sources = deserialize_tensors(arguments.cache.read_bytes())
    else:
        encoded = serialize_tensors(prepare_sources(np.random.default_rng(0)))
        sources = deserialize_tensors(encoded)  # in the same order as from the cache
        if arguments.cache:
            arguments.cache.write_bytes(encoded)
    train_network(
        ExampleMixer(sources, np.random.default_rng(1)), arguments.steps, arguments.output
    )


if __name__ == "__main__":
    main()
