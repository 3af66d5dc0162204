"""`lmfe-heal extract`: records in, one result for each out."""
