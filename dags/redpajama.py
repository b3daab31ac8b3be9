"""RedPajama as it is, and as SlimPajama."""

from corpus_airflow.dag_builder import recipe_dags

globals().update(recipe_dags("redpajama", "slimpajama"))
