"""Base models and losses: what the gradient learners train, whatever their rule for delays."""
