machine:
  time:
    servers:
      - 192.0.2.1
