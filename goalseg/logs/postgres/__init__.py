"""PostgreSQL's server log: one set of messages in several envelopes."""
