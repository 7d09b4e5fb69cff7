//! A load generator for Recipe and other RESP servers.
