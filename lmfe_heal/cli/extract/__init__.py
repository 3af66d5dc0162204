"""`lmfe-heal extract`: a file of records in, one line of JSON for each out."""
