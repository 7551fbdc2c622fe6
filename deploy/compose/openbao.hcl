storage "raft" {
  path    = "/openbao/file"
  node_id = "openbao"
}

# Only the compose network and the host's loopback reach this listener.
listener "tcp" {
  address     = "0.0.0.0:8200"
  tls_disable = true
}

api_addr     = "http://openbao:8200"
cluster_addr = "https://openbao:8201"
