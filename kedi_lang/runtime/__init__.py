"""Runs programs: scopes, types, embedded Python, procedures, modules, scheduling and the session."""
