self-hosted-runner:
  labels: [hil]
