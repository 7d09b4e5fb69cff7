//! The file's text, and errors that name a line of it.

use std::fmt::Display;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;

use super::Result;
use crate::Error;

/// A file as it was read.
pub struct Source {
    /// Where it is.
    pub path: PathBuf,
    /// What it holds.
    pub text: String,
}

impl Source {
    /// Reads the file.
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).map_err(|error| {
            let next = match error.kind() {
                std::io::ErrorKind::InvalidData => "save it as UTF-8",
                _ => "name a cluster's directory, or make one with `recipe init`",
            };
            Error::Config(format!("cannot read {}: {error}; {next}", path.display()))
        })?;
        Ok(Source { path: path.to_owned(), text })
    }

    /// Its keys and tables.
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let problem = error.message().trim();
            self.error(error.span(), format_args!("{problem}; correct the file"))
        })
    }

    /// An error that names the line of `span`.
    pub fn error<E: From<Error>>(&self, span: Option<Range<usize>>, problem: impl Display) -> E {
        let path = self.path.display();
        // A key that is missing from the top level is on no line, and comes with an empty span.
        let message = match span.filter(|span| span.end > 0) {
            Some(span) => {
                let before = self.text.bytes().take(span.start);
                let line = 1 + before.filter(|&byte| byte == b'\n').count();
                format!("{path} line {line}: {problem}")
            }
            None => format!("{path}: {problem}"),
        };
        Error::Config(message).into()
    }

    /// What `read` makes of a value, or its complaint with the value's line.
    pub fn value<V, T, E: Display>(
        &self,
        value: &Spanned<V>,
        read: impl FnOnce(&V) -> std::result::Result<T, E>,
    ) -> Result<T> {
        read(value.get_ref()).map_err(|problem| self.error(Some(value.span()), problem))
    }
}
