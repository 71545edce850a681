"""Online classification when labels come late, rarely, first or never."""
