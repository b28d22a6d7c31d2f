"""A synthetic speaker, whose face and voice are driven by the same articulation."""

from functools import cached_property

import numpy as np

from talkprint.media import SAMPLE_RATE, Clip
from talkprint.synthetic.articulation import articulate, stable_rng
from talkprint.synthetic.camera import simulate_camera
from talkprint.synthetic.face import Face
from talkprint.synthetic.voice import Voice

FRAME_RATE = 25


class SyntheticSpeaker:
    """A rendered face with a source-filter voice. `seed` determines the identity."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._pace = stable_rng("pace", seed).uniform(0.9, 1.1)
        self._voice = Voice(stable_rng("voice", seed), _compute_low_discrepancy_value(seed))

    @cached_property
    def _face(self) -> Face:
        return Face(
            stable_rng("face", self.seed),
            _compute_low_discrepancy_value(self.seed + 1, step=2**0.5),
        )

    def synthesize_clip(self, words: str, seed: int) -> Clip:
        """Return a clip of `words`. `seed` varies timing, intonation, pose, light and noise."""
        rng = stable_rng("take", self.seed, words, seed)
        speech = articulate(words, self._pace, rng)
        times = np.arange(round(speech.duration * FRAME_RATE)) / FRAME_RATE
        mouth_shapes = zip(speech.at("opening", times), speech.at("rounding", times), strict=True)
        return Clip(
            audio=self._voice.speak(speech, len(times) * SAMPLE_RATE // FRAME_RATE, rng),
            sample_rate=SAMPLE_RATE,
            frames=simulate_camera(
                (self._face.render_frame(*mouth) for mouth in mouth_shapes), times, rng
            ),
            frame_rate=FRAME_RATE,
            name=f"synthetic speaker {self.seed}, utterance {seed}",
        )

    def synthesize_audio(self, words: str, seed: int) -> np.ndarray:
        """Return only the audio of `words`: (samples,) float32 at `SAMPLE_RATE`."""
        rng = stable_rng("take", self.seed, words, seed)
        speech = articulate(words, self._pace, rng)
        return self._voice.speak(speech, round(speech.duration * SAMPLE_RATE), rng)

    def render_photo(self, seed: int) -> np.ndarray:
        """Return an RGB image (height, width, 3). `seed` varies the mouth, pose and light."""
        rng = stable_rng("photograph", self.seed, seed)
        return simulate_camera(
            [self._face.render_frame(rng.random(), rng.uniform(-1, 1))], np.zeros(1), rng
        )[0]


def _compute_low_discrepancy_value(seed: int, step: float = (5**0.5 - 1) / 2) -> float:
    """Return term `seed` of a Weyl sequence in [0, 1), so that consecutive seeds differ widely."""
    return (int(seed) % 2**20 * step + 0.2) % 1
