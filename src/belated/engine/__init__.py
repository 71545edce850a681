"""One model: encode, join, learn, score."""
