//! The recipe command, also as a library.
