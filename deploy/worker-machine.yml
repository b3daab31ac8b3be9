# For an added machine: one worker, which finds the other services on the main machine.
x-elsewhere: &elsewhere
  profiles: [main-machine]

services:
  postgres: *elsewhere
  redis: *elsewhere
  init: *elsewhere
  api-server: *elsewhere
  scheduler: *elsewhere
  dag-processor: *elsewhere
  triggerer: *elsewhere
  slots: *elsewhere

  worker:
    depends_on: !reset {}
    scale: 1
    extra_hosts:
      postgres: ${MAIN_ADDRESS:?the private IP address of the main machine}
      redis: ${MAIN_ADDRESS:?}
      api-server: ${MAIN_ADDRESS:?}
    # The logs stay here, and the API server fetches them from the host name that a task reports.
    command: [airflow, celery, worker]
    hostname: ${WORKER_ADDRESS:?the private IP address of this machine}
    environment:
      AIRFLOW__CORE__HOSTNAME_CALLABLE: socket.gethostname
    ports: ["${WORKER_ADDRESS:?}:8793:8793"]
