storage "raft" {
  path    = "/openbao/file"
  node_id = "openbao"

  # A machine config may have 4 MiB, and the default is 1 MiB.
  max_entry_size = 8388608
}

# Only the compose network and the host's loopback reach this listener.
listener "tcp" {
  address     = "0.0.0.0:8200"
  tls_disable = true
}

api_addr     = "http://openbao:8200"
cluster_addr = "https://openbao:8201"
