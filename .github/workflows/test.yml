name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # Debian, because Ubuntu's Chromium is a snap. The tests start Kafka and Redis themselves.
    container:
      image: python:3.14.8-bookworm
      options: --init  # reaps the workers that the fault tests orphan
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - run: make test  # GitHub sets CI=true, under which a missing server fails instead of skipping
