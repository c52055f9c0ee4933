"""Code mode: a call's tools are hidden behind three, with which the model finds them and calls them from code."""
