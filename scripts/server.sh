# shellcheck shell=bash
# Sourced by scripts that need a server: makes $PG_CONFIG absolute, and sets $server_major.

if ! found=$(command -v "${PG_CONFIG:-pg_config}"); then
	echo "$0: cannot find \"${PG_CONFIG:-pg_config}\": run \"make deps\", or set PG_CONFIG" >&2
	exit 2
fi
PG_CONFIG=$(realpath -s "$found")
server_major=$("$PG_CONFIG" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
export PG_CONFIG server_major
