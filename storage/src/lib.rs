//! Cells, how they merge, and one node's durable sorted store.
