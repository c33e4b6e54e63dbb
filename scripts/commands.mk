# The commands that need no PGXS.  CONTRIBUTING.md describes them.

COMMANDS = test accept
.PHONY: $(COMMANDS)

export PG_CONFIG

test:
	@scripts/sandbox test test/run $(TESTS:%='%')

accept:
	@scripts/accept $(TESTS)
