"""The Corpora page. It only reads: Airflow's database for the DAGs, and the store for everything else.

routes      what the page asks for, each behind the login and the DAG's permission
catalog     which recipes there are, and what Airflow knows of them
board       a recent picture of each, kept by background threads so that no request waits for the store
watch       one recipe's picture, updated from the receipts that are new
pace        throughput and time left
listings    a store that answers from listings instead of asking for each file
"""
