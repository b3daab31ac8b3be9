"""A DAG for each file in CORPUS_OPS_RECIPES."""

from corpus_airflow.dag_builder import recipe_dags, user_recipe_names

globals().update(recipe_dags(*user_recipe_names()))
