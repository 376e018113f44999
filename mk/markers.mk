# profd.h, and the ITT collector, which runs inside programs and so takes no sanitizer.

ITT_COLLECTOR := $(BUILD)/libprofd-itt.so

all: $(ITT_COLLECTOR)
$(ITT_COLLECTOR): itt/collector.c include/profd.h
	@mkdir -p $(@D)
	$(CC) -I. -D_GNU_SOURCE $(CPPFLAGS) -std=gnu11 -pthread $(WARNINGS) $(CFLAGS) -shared -fPIC \
		-fvisibility=hidden -Wl,-z,relro,-z,nodelete $(LDFLAGS) -o $@ $<

# Workloads that include the header, and more ways to link one of them.
ANNOTATED := $(addprefix $(BUILD)/workloads/,annotated annotated-static annotated-musl \
	annotated_host annotated_sandbox annotated_workers libannotated.so)
workloads: $(ANNOTATED)
$(ANNOTATED): include/profd.h

# Intel's own client, as programs link it.
ITTAPI := $(CONDA)/ittapi-static
e2e-programs bench-programs: $(if $(MICROMAMBA),$(BUILD)/workloads/itt_client)
$(BUILD)/workloads/itt_client: tests/itt/client.c $(ITTAPI)/.fetched | $(BUILD)/workloads
	$(CC) -std=gnu11 -I. -D_GNU_SOURCE -O2 -g -pthread -isystem $(ITTAPI)/include -o $@ $< \
		$(ITTAPI)/lib/libittnotify.a -ldl
