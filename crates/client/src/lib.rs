//! An async client for Recipe clusters.
