"""P3's prompts and targets."""

from corpus_airflow.dag_builder import recipe_dags

globals().update(recipe_dags("p3"))
