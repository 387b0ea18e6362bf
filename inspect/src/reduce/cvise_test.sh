#!/bin/sh
# C-Vise's test of one candidate: leaves it for clreplay, which renames it to give its answer.
paper=$(mktemp "$CLREPLAY_DESK/XXXXXXXX") || exit 1
cp kernel.cl "$paper" && mv "$paper" "$paper.ask" || exit 1
while [ -e "$paper.ask" ]; do sleep 0.01; done
[ -e "$paper.yes" ]
