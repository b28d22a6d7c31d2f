"""Features of the audio: spectra, voice activity and cepstra."""
