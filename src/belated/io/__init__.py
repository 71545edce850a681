"""Files and frames as people save them, read into tables and typed columns."""
