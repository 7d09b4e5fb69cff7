//! Transports that carry Recipe's sealed frames.
