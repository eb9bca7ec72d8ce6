#!/bin/sh
# Publish image files with kcat: examples/producer.sh FILE...
set -eu

for file in "$@"; do
    # Named as an argument, a file is one record. Piped in, it would be split at each newline.
    kcat -P -b "${POEMFLOW_KAFKA:-127.0.0.1:9092}" -t "${POEMFLOW_PREFIX:-poemflow}.images" \
        -X message.max.bytes=9437184 -H "id=$file" -H source=example -- "$file"
done
