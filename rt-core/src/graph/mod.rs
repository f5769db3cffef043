//! Graphs: work that is prepared once, and replayed.
