# Test packages that only conda-forge has. $(CONDA)/NAME/.fetched stands for the package NAME,
# installed under $(CONDA)/NAME. Without micromamba nothing is fetched, and their tests skip.

CONDA := $(BUILD)/conda
MICROMAMBA := $(shell command -v micromamba)

$(CONDA)/%/.fetched:
	rm -rf $(@D)
	$(MICROMAMBA) create --quiet --yes --no-deps --prefix $(abspath $(@D)) \
		--override-channels --channel conda-forge $* >/dev/null
	@touch $@
