# Needs a self-hosted runner with the label `hil` and a bench attached; see docs/bench.md.
# Pull requests do not start it, because their code would run on that machine.
name: hil

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      size:
        description: How much to measure
        type: choice
        options: [quick, full]
        default: quick

permissions:
  contents: read

concurrency:
  group: hil

jobs:
  campaigns:
    # Without a runner the job would wait in the queue, so a push needs this variable set.
    if: github.event_name == 'workflow_dispatch' || vars.HIL_RUNNER == 'true'
    runs-on: [self-hosted, hil]
    timeout-minutes: 240
    env:
      SIZE: ${{ inputs.size || 'quick' }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: make setup
      - run: .venv/bin/brownout doctor
      - run: .venv/bin/pytest -m hil --hil-size="$SIZE" --junitxml=hil.xml
      - run: .venv/bin/brownout fit records -o predictor.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: hil
          path: |
            records/
            predictor.json
            hil.xml
