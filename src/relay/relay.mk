# The outbox-relay program.  Included by the top Makefile, after PGXS.

PKG_CONFIG ?= pkg-config
RELAY_BINDIR ?= $(bindir)

# Sinks to leave out although their libraries are there, as in RELAY_WITHOUT="kafka sqs".
RELAY_WITHOUT ?=

RELAY_SOURCES := $(filter-out %/http_client.c %/signature.c,$(call sources,src/relay/*.c)) \
	src/relay/sinks/stdout.c src/relay/sinks/postgresql.c
RELAY_MODULES := libevent libevent_pthreads inih
RELAY_DEFINES :=

# $(call optional_sink,NAME,MACRO,PKG-CONFIG-MODULES,FURTHER-SOURCES) builds sinks/NAME*.c.
define optional_sink
ifneq ($$(and $$(filter-out $$(RELAY_WITHOUT),$(1)),$$(call sources,src/relay/sinks/$(1).c),\
	$$(shell $$(PKG_CONFIG) --exists $(3) 2>/dev/null && echo found)),)
RELAY_SOURCES += $$(call sources,src/relay/sinks/$(1)*.c) $(4)
RELAY_MODULES += $(3)
RELAY_DEFINES += -D$(2)=$(1)_sink_open
endif
endef

$(eval $(call optional_sink,http,HTTP_SINK,libcurl,src/relay/http_client.c src/relay/signature.c))
$(eval $(call optional_sink,kafka,KAFKA_SINK,rdkafka))
$(eval $(call optional_sink,amqp,AMQP_SINK,librabbitmq libssl))
$(eval $(call optional_sink,nats,NATS_SINK,libnats jansson))
$(eval $(call optional_sink,redis,REDIS_SINK,hiredis))
$(eval $(call optional_sink,sqs,SQS_SINK,libcurl jansson,src/relay/http_client.c))

relay_pkg_config = $(shell $(PKG_CONFIG) $(1) $(sort $(RELAY_MODULES)))

RELAY_OBJS := $(sort $(RELAY_SOURCES:.c=.o))
RELAY_CPPFLAGS := -pthread $(RELAY_DEFINES) $(call relay_pkg_config,--cflags)
RELAY_LIBS := -L$(pkglibdir) -L$(libdir) -lpgcommon -lpgport $(libpq) -lcrypto -lm -pthread $(call relay_pkg_config,--libs)

# RELAY_FLAGS goes to the relay's compiler and linker alone; see scripts/build.
$(RELAY_OBJS): override CPPFLAGS += $(RELAY_CPPFLAGS) $(RELAY_FLAGS)
$(RELAY_OBJS): .relay-flags

# Installing a broker's library makes the relay stale.
.relay-flags: FORCE
	@echo $(RELAY_CPPFLAGS) $(RELAY_FLAGS) >$@.new
	@$(call replace_if_changed,$@)

outbox-relay: $(RELAY_OBJS)
	$(CC) $(CFLAGS) $(RELAY_FLAGS) -o $@ $^ $(LDFLAGS) $(RELAY_LIBS)

all: outbox-relay
install: install-relay
uninstall: uninstall-relay
clean: clean-relay

install-relay: outbox-relay
	$(MKDIR_P) '$(DESTDIR)$(RELAY_BINDIR)'
	$(INSTALL_PROGRAM) outbox-relay '$(DESTDIR)$(RELAY_BINDIR)/outbox-relay'

uninstall-relay:
	rm -f '$(DESTDIR)$(RELAY_BINDIR)/outbox-relay'

clean-relay:
	rm -f outbox-relay .relay-flags src/relay/*.[od] src/relay/sinks/*.[od]

.PHONY: install-relay uninstall-relay clean-relay
