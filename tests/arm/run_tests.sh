# shellcheck shell=sh
# The functions with which the script that scripts/test-arm.sh writes runs tests on Arm.

failed=
echo "Testing on $(uname -srm), with pages of $(getconf PAGESIZE) bytes"

# Runs the tests of these names, or all that the executable has. A name that it lacks is a failure.
run_tests() {
    executable=$1
    shift
    echo "Running ${executable##*/}"
    if [ $# -gt 0 ] && [ "$("$executable" --list --format terse --exact "$@" | wc -l)" -ne $# ]; then
        echo "It lacks one of these tests: $*"
        failed="$failed ${executable##*/}"
    fi
    "$executable" --color never --exact "$@" || failed="$failed ${executable##*/}"
}

finish() {
    echo "Failed on Arm:${failed:- nothing}"
    [ -z "$failed" ]
}
