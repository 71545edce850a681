"""What `auto` adds for a regression. The experts, the mixers and the delays are the same."""
