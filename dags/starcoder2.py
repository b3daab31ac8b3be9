"""StarCoder2's extras."""

from corpus_airflow.dag_builder import recipe_dags

globals().update(recipe_dags("starcoder2_extras"))
