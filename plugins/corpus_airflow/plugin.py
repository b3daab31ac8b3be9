"""What Airflow loads by entry point."""

from airflow.plugins_manager import AirflowPlugin


class CorpusPlugin(AirflowPlugin):
    name = "corpus_ops"
