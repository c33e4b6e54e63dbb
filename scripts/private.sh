# shellcheck shell=bash
# Sourced by scripts that run a private server.  scripts/sandbox shows the use.

# The prefix that runs a command as a user whom PostgreSQL accepts.
unprivileged=()
if ((EUID == 0)); then
	unprivileged=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi

# Creates $sandbox, with a copy of the tree, and arranges for its removal.
make_sandbox() {
	local parent=${TMPDIR:-/tmp}

	# A socket's path is limited to about 100 bytes.
	if ((${#parent} > 40)) || ! "${unprivileged[@]}" test -x "$parent"; then
		parent=/tmp
	fi
	sandbox=$(mktemp -d "$parent/outbox.XXXXXX")
	trap remove_sandbox EXIT
	trap 'exit 129' HUP
	trap 'exit 130' INT
	trap 'exit 143' TERM

	mkdir "$sandbox"/{install,tree,tmp,results}
	tar -c --exclude=./.git --exclude=./build --exclude='*.o' . | tar -x -C "$sandbox/tree"
}

# Copies the installation that a pg_config describes.  The server finds its
# files relative to its own path, so the folders keep their places under one
# root; a flat copy would silently use the original's share folder.
copy_server() {
	local original=$1 dirs dir

	mapfile -t dirs < <("$original" --bindir --pkglibdir --sharedir)
	for dir in "${dirs[@]}"; do
		mkdir -p "$sandbox/install$dir"
		tar -c -C "$dir" --exclude=./bitcode --exclude=./man --exclude='*.a' --exclude='outbox*' . |
			tar -x -C "$sandbox/install$dir"
	done

	if [[ $("$sandbox/install${dirs[0]}/pg_config" --sharedir) == "${dirs[2]}" ]]; then
		relocate_conda_server "${dirs[@]}"
	fi
}

# Conda installs a program by writing its folders over long placeholders, which
# defeats the search by relative path.  The same room holds the copy's folders.
relocate_conda_server() {
	# shellcheck disable=SC2016 # they are Perl's variables
	find "$sandbox/install$1" "$sandbox/install$2/pgxs" -type f -perm -u+x -print0 |
		ROOT=$sandbox/install DIRS=$(printf '%s\n' "$@") xargs -0 perl -0777 -pi -e '
			my $room = length $ENV{ROOT};
			for my $dir (split /\n/, $ENV{DIRS}) { s/(?<=\0)(\Q$dir\E)\0{$room}(?=\0)/$ENV{ROOT}$1/g }'
}

# Builds a flavor for the server of a pg_config, and installs both in the sandbox.
install_flavor() {
	PG_CONFIG=$2 scripts/build "$1"
	copy_server "$2"
	PG_CONFIG=$2 scripts/build "$1" install DESTDIR="$sandbox/install"
}

# Makes every start of the private server go through a command, such as valgrind.
wrap_server() {
	local postgres

	postgres=$sandbox/install$("$PG_CONFIG" --bindir)/postgres
	mv "$postgres" "$postgres.real"
	printf '#!/bin/sh\nexec %s %s "$@"\n' "$1" "$postgres.real" >"$postgres"
	chmod +x "$postgres"
}

run_in_sandbox() {
	local bindir pgxs_src status=0

	bindir=$sandbox/install$("$PG_CONFIG" --bindir)
	pgxs_src=$(dirname "$(dirname "$("$PG_CONFIG" --pgxs)")")
	if ((EUID == 0)); then
		chown -hR nobody: "$sandbox"
	fi

	# In the background, so that a signal to this script is acted on at once.
	(
		cd "$sandbox/tree" || exit
		unset MAKEFLAGS MFLAGS MAKELEVEL PGHOST PGHOSTADDR PGPORT PGUSER PGDATABASE PGDATA \
			PGSERVICE PGOPTIONS PGSSLMODE PGTARGETSESSIONATTRS
		exec "${unprivileged[@]}" env --default-signal=INT,QUIT \
			JOBS="${JOBS:-$(nproc)}" HOME="$sandbox/tmp" TMPDIR="$sandbox/tmp" PATH="$bindir:$PATH" \
			OUTBOX_RESULTS="$sandbox/results" OUTBOX_ROOT="$sandbox/install" \
			OUTBOX_PGXS_SRC="$sandbox/install$pgxs_src" "$@"
	) <&0 &
	command_pid=$!

	# Ctrl-C reaches the command too, and it decides: psql only cancels a query.
	trap : INT
	while kill -0 "$command_pid" 2>/dev/null; do
		wait "$command_pid" || true
	done
	wait "$command_pid" || status=$?
	command_pid=
	return "$status"
}

# A server detaches from whoever started it, so only its pid file leads to it.
stop_servers() {
	local pid_file pid

	while IFS= read -r -d '' pid_file; do
		pid=$(head -n 1 "$pid_file") || continue
		# A killed server leaves its file behind, and its pid may be another's by now.
		[[ $("${unprivileged[@]}" readlink "/proc/$pid/cwd") -ef ${pid_file%/*} ]] || continue
		kill -QUIT "$pid" || continue
		while [[ -e $pid_file ]] && kill -0 "$pid" 2>/dev/null; do
			sleep 0.05
		done
	done < <(find "$sandbox"/{tmp,results,tree} -name postmaster.pid -print0 2>/dev/null)
}

save_results() {
	local result

	for result in "$sandbox"/results/*; do
		[[ -e $result ]] || continue
		mkdir -p build/results
		rm -rf "build/results/${result##*/}"
		cp -R "$result" build/results/
	done
}

remove_sandbox() {
	trap '' HUP INT TERM
	if [[ -n ${command_pid:-} ]] && kill "$command_pid" 2>/dev/null; then
		wait "$command_pid" || true
	fi
	stop_servers
	save_results
	rm -rf "$sandbox"
}
