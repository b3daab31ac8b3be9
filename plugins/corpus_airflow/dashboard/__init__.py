"""The Corpora page. Its routes only read: Airflow's database for the DAGs, and the store for everything else.

To start a run or read a task's error, the page calls Airflow's own API, with the user's own login.

routes      the addresses that the page asks for, each behind the login and the DAG's permission
catalog     which recipes there are, and what Airflow knows of them
watch       one recipe's picture: the state of its units and its releases, as the page shows them
board       a recent picture of each recipe, kept by background threads so that no request waits for the store
releases    what a release holds and what changed in it, and the answers of `trace` and `why`
pace        throughput and time left
"""
