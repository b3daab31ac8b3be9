"""The Pile, for BERT and for GPT."""

from corpus_airflow.dag_builder import recipe_dags

globals().update(recipe_dags("pile_bert", "pile_gpt"))
