"""Statistical models and their training: GMMs, HMMs, projections and regression. No I/O."""
