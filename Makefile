# "make" and "make install" are a plain PGXS build.  The commands that bring
# their own packages and server (test, demo, lint ...) are in
# scripts/commands.mk, and must be reachable while pg_config is missing.

PG_CONFIG ?= pg_config

override srcdir := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(srcdir)/outbox.control)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:

include $(srcdir)/scripts/commands.mk

ifneq ($(filter-out $(COMMANDS) test-version-% test-portable-version-%,$(or $(MAKECMDGOALS),all)),)

PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))
ifeq ($(PGXS),)
$(error no PostgreSQL server development files found through "$(PG_CONFIG)": run "make deps", or set PG_CONFIG)
endif

# The parts of the extension, lowest layer first.
PARTS = core events delivery idempotency repair guards commands tcc twophase saga cluster maintenance

# $(call sources,PATTERNS): the matching files, named from the top of the tree.
sources = $(patsubst $(srcdir)/%,%,$(foreach pattern,$(1),$(sort $(wildcard $(srcdir)/$(pattern)))))

# $(call part_sql,PART): a part's SQL files, in the order in which they load.
part_sql = $(call sources,src/$(1)/tables.sql src/$(1)/access.sql) \
	$(filter-out %/tables.sql %/access.sql %/views.sql %/privileges.sql,$(call sources,src/$(1)/*.sql)) \
	$(call sources,src/$(1)/views.sql) $(call sources,src/$(1)/privileges.sql)

EXTENSION = outbox
MODULE_big = outbox
OBJS := $(patsubst %.c,%.o,$(call sources,$(PARTS:%=src/%/*.c)))
RELEASES := $(notdir $(call sources,src/upgrade/*))
DATA_built = outbox--$(EXTVERSION).sql $(RELEASES:%=outbox--%--$(EXTVERSION).sql)
EXTRA_CLEAN = $(OBJS:.o=.d) .build-flags build

# FLAVOR_FLAGS goes to the compiler and the linker; see scripts/build.
PG_CPPFLAGS = -I$(srcdir)/src -I$(includedir) -DOUTBOX_VERSION='"$(EXTVERSION)"'
PG_CFLAGS = $(FLAVOR_FLAGS)
SHLIB_LINK = $(libpq)
SHLIB_EXPORTS = exports.txt

# $(call installable_tests,PATTERN): the names of those tests, less the ones that need the injection points of "make test".
installable_tests = $(basename $(notdir $(shell grep -L 'outbox\.test_' $(srcdir)/$(1))))

REGRESS = $(call installable_tests,sql/*.sql)
REGRESS_OPTS = --inputdir=$(srcdir) --launcher=$(srcdir)/test/fresh-database
ISOLATION = $(call installable_tests,test/specs/*.spec)
ISOLATION_OPTS = --inputdir=$(srcdir)/test --launcher=$(srcdir)/test/fresh-database
override ISOLATION_TESTDB = contrib_regression

override with_llvm = no
override autodepend = no

include $(PGXS)

# A server that was built elsewhere may name a compiler that is not here, and
# with it warnings and headers that this one does not have.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
override CPPFLAGS += -idirafter $(srcdir)/scripts/include
endif

# It may name a missing awk too, and any will do for the list of exports.
AWK = awk

# Out of tree, only sources may come from the tree: VPATH would also find the
# objects of a plain build there.
VPATH =
vpath %.c $(srcdir)
vpath %.control $(srcdir)
vpath exports.txt $(srcdir)

# $(call replace_if_changed,FILE): keeps FILE's time unless FILE.new differs.
replace_if_changed = if cmp -s $(1).new $(1); then rm $(1).new; else mv $(1).new $(1); fi

# Another server or other flags make every object stale.
.build-flags: FORCE
	@echo $(VERSION) $(includedir_server) $(EXTVERSION) $(FLAVOR_FLAGS) >$@.new
	@$(call replace_if_changed,$@)

%.o: %.c .build-flags
	@$(MKDIR_P) $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -MMD -MP -c -o $@ $<

# PGXS has a rule of its own for objects, which would be preferred to ours.
%.o: %.c

-include $(wildcard src/*/*.d src/*/*/*.d)

INSTALL_SQL = $(foreach part,$(PARTS),$(call part_sql,$(part)))

# $(call join_sql,FILES) prints the files, each under its name.
join_sql = for file in $(1); do printf '\n-- %s\n\n' $$file; cat $(srcdir)/$$file || exit; done

outbox--$(EXTVERSION).sql: FORCE
	@{ printf '%s\n' '\echo Use "CREATE EXTENSION outbox" to load this file. \quit'; \
	  $(call join_sql,$(INSTALL_SQL)); } >$@.new
	@$(call replace_if_changed,$@)

# An update changes the release's tables, and then replaces every function, view and trigger.
outbox--%--$(EXTVERSION).sql: FORCE
	@{ printf '%s\n' '\echo Use "ALTER EXTENSION outbox UPDATE" to load this file. \quit'; \
	  $(call join_sql,$(call sources,$(PARTS:%=src/upgrade/$*/%.sql)) $(filter-out %/tables.sql,$(INSTALL_SQL))); } >$@.joined
	@sed -E 's/^CREATE (FUNCTION|PROCEDURE|VIEW|TRIGGER) /CREATE OR REPLACE \1 /' $@.joined >$@.new && rm $@.joined
	@$(call replace_if_changed,$@)

# WITH_RELAY=no builds the extension alone, which needs no library but libpq.
ifneq ($(WITH_RELAY),no)
-include $(srcdir)/src/relay/relay.mk
endif

# test/fresh-database runs this server's psql.
installcheck: export PATH := $(bindir):$(PATH)

.PHONY: FORCE

endif
