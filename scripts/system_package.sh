#!/bin/sh
# Install a program unless it is there: system_package.sh "COMMAND..." APT_PACKAGE BREW_PACKAGE
set -eu
for name in $1; do
    if command -v "$name" >/dev/null; then exit 0; fi
done
if command -v brew >/dev/null; then
    brew install "$3"
elif command -v apt-get >/dev/null; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$2" >/dev/null
else
    echo "Install $2 with your system's package manager, then run this again." >&2
    exit 1
fi
