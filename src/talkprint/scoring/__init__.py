"""Score normalization, calibration and fusion into one LLR for each person."""
