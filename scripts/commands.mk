# The commands that need no PGXS.  CONTRIBUTING.md describes them.

# What "make test-all" runs.
SUITES = test test-portable test-sinks test-sinks-sanitized test-versions test-ubsan test-valgrind test-relay-sanitized \
	test-pg-upgrade test-packages test-drivers fuzz torture

COMMANDS = $(SUITES) test-all test-citus accept bench coverage deb demo deps dist format lint portable \
	psql upgrade-data
.PHONY: $(COMMANDS)

export PG_CONFIG

# $(call need,LISTS) installs what is missing of scripts/packages/LIST.txt.
need = scripts/install-packages $(1)

# $(call tests,DEFAULT): the tests that TESTS names, kept from the shell's globbing.
tests = $(patsubst %,'%',$(or $(TESTS),$(1)))

deps:
	@$(call need,build)

demo:
	@$(call need,build demo)
	@scripts/sandbox plain scripts/with-cluster examples/demo/run

psql:
	@$(call need,build)
	@scripts/sandbox plain scripts/with-cluster --worker psql

bench:
	@$(call need,build test bench sink-libraries sinks)
	@! command -v npm >/dev/null || [ -d test/bench/dbos_workflow/node_modules ] || \
	  npm install --silent --no-package-lock --ignore-scripts --prefix test/bench/dbos_workflow
	@scripts/sandbox plain test/bench/run $(BENCH)

test:
	@$(call need,build test)
	@scripts/sandbox test test/run $(call tests)

PORTABLE = build/outbox-portable.sql

portable:
	@mkdir -p build
	scripts/build-portable $(EXTVERSION) >$(PORTABLE)

test-portable:
	@$(call need,build test)
	@OUTBOX_PORTABLE=1 scripts/sandbox test test/run $(call tests,$(shell grep '^[a-z]' test/portable/tests.txt))

test-portable-version-%:
	@$(call need,build test)
	@pg_config=$$(scripts/find-server $*) && PG_CONFIG=$$pg_config OUTBOX_PORTABLE=1 \
	  scripts/sandbox none test/run $(call tests,$(shell sed '1,/^publish /{/^publish /!d;}' test/portable/tests.txt))

test-relay-sanitized:
	@$(call need,build test)
	@scripts/sandbox relay-sanitized test/run $(call tests,relay_*)

test-sinks:
	@$(call need,build test sink-libraries sinks)
	@scripts/test-sinks test $(call tests,test/sinks)

test-sinks-sanitized:
	@$(call need,build test sink-libraries sinks)
	@scripts/test-sinks relay-sanitized $(call tests,test/sinks)

fuzz:
	@$(call need,build sink-libraries fuzz)
	@CC=clang WITH_RELAY=no scripts/sandbox fuzz test/fuzz/run $(or $(FUZZ_SECONDS),20) $(TESTS)

torture:
	@$(call need,build test)
	@scripts/sandbox test test/torture/run --faults $(or $(FAULTS),200) --seed $(or $(SEED),1) $(if $(ONLY),--only $(ONLY))

VERSIONS = 14 15 16 17 18

test-versions:
	@scripts/run-suites $(VERSIONS:%=test-version-%) $(VERSIONS:%=test-portable-version-%)

test-version-%:
	@$(call need,build test)
	@pg_config=$$(scripts/find-server $*) && PG_CONFIG=$$pg_config WITH_RELAY=no \
	  scripts/sandbox strict-test test/run $(call tests,regress isolation)

# Both servers are conda-forge's, since pg_upgrade can fail if the new one's minor release is the older.
test-pg-upgrade:
	@$(call need,build test)
	@old=$$(scripts/conda-env postgresql-15 postgresql=15) && new=$$(scripts/conda-env postgresql-18 postgresql=18) && \
	  PG_CONFIG=$$old/bin/pg_config NEW_PG_CONFIG=$$new/bin/pg_config WITH_RELAY=no \
	  scripts/sandbox plain test/run test/upgrade/pg_upgrade.pl

test-packages:
	@$(call need,build test deb packages)
	@scripts/test-packages

test-drivers:
	@$(call need,build test drivers)
	@scripts/unpack-node-pg
	@scripts/sandbox plain test/run $(call tests,test/drivers/)
ifndef TESTS
	@OUTBOX_PORTABLE=1 scripts/sandbox plain test/run test/drivers/recipes.pl
endif

# PG_CONFIG must name a server that has Citus installed.
test-citus:
	@$(call need,build test)
	@scripts/sandbox test test/run $(call tests,test/citus/)

test-ubsan:
	@$(call need,build test)
	@WITH_RELAY=no scripts/sandbox ubsan test/run $(call tests,regress isolation)

test-valgrind:
	@$(call need,build test valgrind)
	@WITH_RELAY=no SERVER_WRAPPER='valgrind --quiet --suppressions=$$OUTBOX_ROOT/../tree/test/valgrind.supp --log-file=$${OUTBOX_REPORT:-$$TMPDIR/report}.%p' \
	  TEMP_CONFIG=test/valgrind.conf TEST_TIMEOUT=3600 scripts/sandbox test test/run $(call tests,regress isolation)

coverage:
	@$(call need,build test coverage)
	@scripts/coverage $(call tests,regress isolation tap)

test-all:
	@scripts/run-suites $(SUITES)

upgrade-data:
	@$(call need,build test)
	@scripts/sandbox test test/run test/upgrade/store.pl
	install -D -m 644 -t test/upgrade/$(EXTVERSION) build/results/release/*.sql

dist: portable
	git archive --prefix=outbox-$(EXTVERSION)/ --add-file=$(PORTABLE) --output=build/outbox-$(EXTVERSION).zip HEAD

deb:
	@$(call need,build sink-libraries deb)
	@scripts/make-deb $(EXTVERSION)

accept:
	@scripts/accept $(TESTS)

format:
	@$(call need,format)
	@scripts/lint --format $(FILES)

lint:
	@$(call need,build sink-libraries lint)
	@scripts/lint $(FILES)
