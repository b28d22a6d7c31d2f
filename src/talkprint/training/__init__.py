"""Training of background models, and calibration of pretrained networks."""
