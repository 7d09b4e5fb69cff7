//! The untrusted part of a Recipe node: event loop, disk and status endpoint.
