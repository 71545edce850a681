"""Features that get replaced: the published experiments, and rehearsals of unannounced swaps."""
