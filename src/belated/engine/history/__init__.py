"""Each entity's past rows and outcomes, as features of its next row."""
