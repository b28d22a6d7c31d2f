"""Features of the video: lip geometry, color and texture, and aligned face crops."""
