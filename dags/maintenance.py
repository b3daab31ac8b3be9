"""Garbage collection in the store."""

from corpus_airflow.maintenance import maintenance_dag

dag = maintenance_dag()
