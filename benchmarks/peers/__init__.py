"""One small adapter for each peer, by model family."""
