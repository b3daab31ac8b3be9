"""Airflow as `up`, `demo` and `backfill` use it: one started on this machine, and a client for any."""
