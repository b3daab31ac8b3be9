# For the machine with the scheduler, once there are others. It opens to them, on a private address, what workers need.
services:
  postgres:
    ports: ["${MAIN_ADDRESS:?the private IP address of this machine}:5432:5432"]
  redis:
    ports: ["${MAIN_ADDRESS:?}:6379:6379"]
  api-server:
    ports: ["${MAIN_ADDRESS:?}:8080:8080"]
