mode: tunnel
