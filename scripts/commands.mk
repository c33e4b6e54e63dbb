# The commands that need no PGXS.  CONTRIBUTING.md describes them.

# What "make test-all" runs.
SUITES = test test-relay-sanitized fuzz

COMMANDS = $(SUITES) test-all accept bench demo deps format lint psql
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
	@scripts/sandbox plain scripts/with-cluster --preload psql

bench:
	@$(call need,build test bench)
	@scripts/sandbox plain test/bench/run $(BENCH)

test:
	@$(call need,build test)
	@scripts/sandbox test test/run $(call tests)

test-relay-sanitized:
	@$(call need,build test)
	@scripts/sandbox relay-sanitized test/run $(call tests,relay_*)

fuzz:
	@$(call need,build fuzz)
	@test/fuzz/run $(FUZZ_SECONDS)

test-all:
	@scripts/run-suites $(SUITES)

accept:
	@scripts/accept $(TESTS)

format:
	@$(call need,format)
	@scripts/lint --format $(FILES)

lint:
	@$(call need,build lint)
	@scripts/lint $(FILES)
