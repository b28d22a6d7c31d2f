"""Lip geometry and color profiles of known contours."""

import numpy as np
import pytest

from talkprint.features.video.lip_measures import compute_color_profiles, compute_lip_geometry

ANGLES = np.pi + np.arange(12) * np.pi / 6
ELLIPSE = np.column_stack([32 + 14 * np.cos(ANGLES), 30 + 7 * np.sin(ANGLES)])[None]


def test_lip_geometry_is_invariant_to_roll():
    rotation = np.array([[np.cos(0.4), np.sin(0.4)], [-np.sin(0.4), np.cos(0.4)]])
    height = 7 * (1 + 3**0.5) / 3
    for contour in (ELLIPSE, ELLIPSE @ rotation):
        geometry = compute_lip_geometry(contour)[0]
        assert geometry * 56 == pytest.approx([28, height, height], rel=1e-5)


def test_color_profiles_point_outward_and_are_invariant_to_illuminant():
    y, x = np.mgrid[:64, :64]
    is_lip = ((x - 32) / 14) ** 2 + ((y - 30) / 7) ** 2 < 1
    patch = np.where(is_lip[..., None], [200, 80, 90], [200, 160, 140])[None]
    profiles, tinted_profiles = (
        compute_color_profiles((patch * gains).astype(np.uint8), ELLIPSE).reshape(12, 7, 3)
        for gains in (1, [1.2, 0.9, 0.6])
    )
    assert (profiles[:, 0, 1] < profiles[:, -1, 1] - 0.5).all()
    assert tinted_profiles == pytest.approx(profiles, abs=0.02)
