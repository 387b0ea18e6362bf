#!/bin/sh
# C-Vise's test of one candidate: leaves it for clreplay, which renames it to give its answer.
file=$(mktemp "$CLREPLAY_INBOX/XXXXXXXX") || exit 1
cp kernel.cl "$file" && mv "$file" "$file.ask" || exit 1
while [ -e "$file.ask" ]; do sleep 0.01; done
[ -e "$file.yes" ]
