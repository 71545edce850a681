"""What the engine and the learners share."""
