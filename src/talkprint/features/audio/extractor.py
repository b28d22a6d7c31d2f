"""Extraction of a clip's audio streams and audio quality measures."""

from functools import cache

import numpy as np

from talkprint.core.filter_banks import FFT_SIZE, PRE_EMPHASIS
from talkprint.core.types import FailureCause, QualityMeasures
from talkprint.core.vad_network import BAND_COUNT, FRAME_SECONDS, compute_speech_probability
from talkprint.features.audio.spectra import (
    FilterBank,
    FilterBankConfig,
    build_filters,
    compute_cepstra,
    compute_floored_log,
    compute_log_energy,
)
from talkprint.features.audio.vad import (
    VoiceActivity,
    detect_voice_activity,
    estimate_snr,
    suppress_unconfirmed,
)
from talkprint.features.audio.waveform import run_segmenter, select_waveform, split_rows
from talkprint.features.config import ExtractionConfig
from talkprint.features.streams import Stream, append_deltas
from talkprint.media import Sound

# The banks resolve the spectral envelope, the pitch harmonics and the upper formants.
FILTER_BANKS = {
    "mel": FilterBankConfig(40),
    "fine_mel": FilterBankConfig(BAND_COUNT),  # also the input of the built-in VAD network
    "linear": FilterBankConfig(40, break_hz=4000),
}
RUMBLE_BAND_COUNT = 2  # mel bands below 150 Hz, where noise masks no speech
MIN_SPEECH_SECONDS = 0.1
MIN_PEAK_AMPLITUDE = 1e-4  # -80 dBFS, three steps of 16-bit PCM

MFCC_ENERGY_FRAMING, MFCC_ENERGY_BANDS = (25, 11), FilterBankConfig(26)


@cache
def compute_band_weights(config: FilterBankConfig) -> np.ndarray:
    """Return weights (bands,) under which band energies sum to the power before pre-emphasis."""
    angles, filters = np.linspace(0, np.pi, FFT_SIZE // 2 + 1), build_filters(config)
    return filters.sum(axis=0) / (np.abs(1 - PRE_EMPHASIS * np.exp(-1j * angles)) ** 2 @ filters)


class AudioExtractor:
    """Extracts the audio features of a clip from its consecutive blocks."""

    def __init__(self, config: ExtractionConfig) -> None:
        self._config = config
        self._banks = [FilterBank(32, 10, FILTER_BANKS)]
        if "mfcc_energy" in config.streams:
            self._banks.append(FilterBank(*MFCC_ENERGY_FRAMING, {"mfcc_energy": MFCC_ENERGY_BANDS}))
        self._blocks: list[Sound] = []
        self._peak: float | None = None

    def add(self, sound: Sound) -> None:
        """Process the next block. Blocks may have gaps between them."""
        self._peak = max(self._peak or 0, float(np.abs(sound.samples).max(initial=0)))
        for bank in self._banks:
            bank.add(sound)
        if "waveform" in self._config.streams or self._config.segmenter:
            self._blocks.append(sound)

    def finish(self) -> tuple[dict[str, Stream], QualityMeasures, FailureCause | None]:
        """Return the streams, the quality measures and, if there are no streams, the cause."""
        if self._peak is None:
            return {}, QualityMeasures(), FailureCause.NO_AUDIO_STREAM
        if self._peak < MIN_PEAK_AMPLITUDE:
            return {}, QualityMeasures(), FailureCause.SILENT_AUDIO
        energies = {name: s for bank in self._banks for name, s in bank.pop_energies().items()}
        if "mel" not in energies:
            return {}, QualityMeasures(), FailureCause.AUDIO_TOO_SHORT
        times, rows = energies["mel"].times, split_rows(self._blocks) if self._blocks else None
        probability = compute_speech_probability(energies["fine_mel"].values)
        if rows and self._config.segmenter:
            row_probability = run_segmenter(self._config.segmenter, rows.values)
            probability = suppress_unconfirmed(
                np.interp(times, rows.times, row_probability), probability
            )
        activity = detect_voice_activity(energies["mel"].values, probability)
        speech_seconds = FRAME_SECONDS * int(activity.is_speech.sum()) if activity else 0.0
        if activity is None or speech_seconds < MIN_SPEECH_SECONDS:
            return {}, QualityMeasures(speech_seconds=speech_seconds), FailureCause.NO_SPEECH

        streams = _build_streams(energies, activity)
        if rows and "waveform" in self._config.streams:
            is_utterance = Stream(times, activity.is_utterance).sample_at(rows.times)
            streams["waveform"] = select_waveform(rows[is_utterance])
        snr_db = estimate_snr(
            streams["mel"].values[activity.is_included, RUMBLE_BAND_COUNT:],
            activity.is_noise[activity.is_included],
            compute_band_weights(FILTER_BANKS["mel"])[RUMBLE_BAND_COUNT:],
        )
        return streams, QualityMeasures(speech_seconds=speech_seconds, snr_db=snr_db), None


def _build_streams(energies: dict[str, Stream], activity: VoiceActivity) -> dict[str, Stream]:
    """Return the spectral streams and the masks. Only included frames set floors and peaks."""
    times = energies["mel"].times
    included = Stream(times, activity.is_included)
    streams = {
        "speech": Stream(times, activity.is_speech),
        "noise": Stream(times, activity.is_noise),
    }
    for name in list(energies):
        bank = energies.pop(name)
        is_included = included.sample_at(bank.times)
        values = compute_floored_log(bank.values, bank.values.mean(axis=1)[is_included].mean())
        if name == "mfcc_energy":
            values = compute_mfcc_energy(values, is_included)
        streams[name] = Stream(bank.times, values)
    streams["mfcc_cmn"] = Stream(
        times, _compute_mfcc_cmn(streams["mel"].values, activity.is_speech)
    )
    return streams


def _compute_mfcc_cmn(log_mel: np.ndarray, is_speech: np.ndarray) -> np.ndarray:
    """Return c1 to c19 minus their mean over the speech frames, with deltas: (T, 38)."""
    cepstra = compute_cepstra(log_mel, 19)
    return append_deltas(cepstra - cepstra[is_speech].mean(axis=0))


def compute_mfcc_energy(log_mel: np.ndarray, is_included: np.ndarray | bool = True) -> np.ndarray:
    """Return c1 to c13 and the log energy relative to its included peak, with deltas: (T, 28)."""
    energy = compute_log_energy(log_mel)
    energy -= energy.max(where=is_included, initial=-np.inf)
    return append_deltas(np.column_stack([compute_cepstra(log_mel, 13), energy]))
