//! Gyre under faults: the seeded simulator and real-process runs.
