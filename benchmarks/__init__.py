"""convclf beside its peers at equal accuracy. Run `make benchmark`; see docs/performance.md."""
