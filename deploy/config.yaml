# rankwatch's settings for this host. Every key is optional, and those commented out
# are examples. Jobs read the client section, so keep this file readable by all, and
# put secrets in files of their own. `rankwatch serve --check-config` checks it.

client:
  # server: https://rankwatch.example.org:8080
  # fingerprint: sha256//...   # as the server prints it, if it has no tls_cert
  # output: off                # store no job's stdout or stderr
  # ca_file: /etc/rankwatch/site-ca.pem

server:
  # Compute nodes must reach this address. Beyond the loopback, the server speaks HTTPS.
  listen: 127.0.0.1:8080
  stall_after: 30s
  busy_after: 10m
  hung_after: 10m
  # thresholds:
  #   - partitions: [long]
  #     busy_after: 2h
  # public_url: https://rankwatch.example.org:8080
  # tls_cert: /etc/rankwatch/cert.pem
  # tls_key: /etc/rankwatch/key.pem
  # database_url_file: /etc/rankwatch/database-url
  # poll:
  #   - scheduler: slurm
  # chat:
  #   - name: hpc-ops
  #     service: slack
  #     url_file: /etc/rankwatch/slack-url
  #     severity: critical
  #   - name: owners
  #     service: email
  #     url: smtp://localhost:25
  #     from: rankwatch@example.org
  #     domain: example.org
  # hang_notice: false   # add nothing to a hung job's stderr
  # policy:
  #   action: cancel
  #   after: 30m
  #   dry_run: true
