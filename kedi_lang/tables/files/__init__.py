"""`kedi map`: a job whose rows come from one file, and whose results go to another."""
