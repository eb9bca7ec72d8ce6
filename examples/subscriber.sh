#!/bin/sh
# Print explanations with kcat, one JSON object a line: examples/subscriber.sh | jq .summary
# Arguments go to kcat: `-c 10` stops after ten, and `-o end` skips the old ones.
exec kcat -C -b "${POEMFLOW_KAFKA:-127.0.0.1:9092}" -t "${POEMFLOW_PREFIX:-poemflow}.explanations" \
    -X isolation.level=read_committed -o beginning -q -u "$@"
