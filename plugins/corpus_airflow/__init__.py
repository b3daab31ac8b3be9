"""Everything of corpus-ops that touches Airflow. It is internal: the DAGs' ids, params and assets are the interface."""
