//! Raft on the Recipe protocol API.
