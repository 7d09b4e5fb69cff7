//! Evidence, platforms and the admission handshake of Recipe.
