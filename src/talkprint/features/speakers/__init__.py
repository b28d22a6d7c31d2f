"""Speaker-homogeneous segments and their embeddings, for diarization and for speaker counting."""
