//! Who holds what in a Gyre cluster, and when they agree.
