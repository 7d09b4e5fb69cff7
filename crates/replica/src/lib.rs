//! The trusted part of a Recipe node, as a state machine without I/O.
