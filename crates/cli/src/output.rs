//! Results on stdout, and everything else on stderr. Nothing here panics on a closed stream.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use tracing::level_filters::LevelFilter;

use crate::spool::Stream;

/// Writes to stdout. A reader that has left, like `head`, is no error.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}

/// Writes what other clients have stored: exactly, unless a terminal would obey it.
pub fn print_stored(bytes: &[u8]) -> Result<()> {
    if io::stdout().is_terminal() { print(escaped(bytes)) } else { print(bytes) }
}

fn escaped(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character.is_control() && !matches!(character, '\n' | '\t') {
                true => text += &character.to_string().as_bytes().escape_ascii().to_string(),
                false => text.push(character),
            }
        }
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}

/// Writes a line to stdout.
pub fn print_line(line: impl Display) -> Result<()> {
    print(format!("{line}\n"))
}

/// Writes a line for the user to stderr, in one piece because other processes may share it.
pub fn note(line: impl Display) {
    Stream::Error.send(renamed(&format!("{line}\n")).as_bytes());
}

/// An error and its causes on one line, whatever file names or servers have put in it.
pub fn one_line(error: &anyhow::Error) -> String {
    printable(&format!("{error:#}"))
}

/// Sends logs to stderr. A `quiet` process logs only trouble, unless it was given a level.
pub fn start_logging(level: Option<LevelFilter>, quiet: bool) {
    let default = if quiet { LevelFilter::WARN } else { LevelFilter::INFO };
    // A program that embeds this library may have its own subscriber already.
    let _ = tracing_subscriber::fmt()
        .with_max_level(level.unwrap_or(default))
        .with_target(false)
        .with_writer(|| Stream::Error)
        .log_internal_errors(false)
        .try_init();
}

/// A path as one word of a shell command.
pub fn shell_word(path: &Path) -> String {
    let mut text = path.to_string_lossy().into_owned();
    if text.starts_with('-') {
        text.insert_str(0, "./");
    }
    shlex::try_quote(&text).map_or_else(|_| text.clone(), Into::into)
}

/// What to type to run this program again: its name if the shell found it that way, else its path.
pub fn program() -> String {
    shell_word(&invoked_as())
}

/// This program's name, without its directory.
pub fn name() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        invoked_as().file_name().map_or("recipe".into(), |name| name.to_string_lossy().into())
    });
    &NAME
}

/// Makes advice such as "run `recipe start`" name this program. Some of it comes from crates that
/// cannot know the name.
pub fn renamed(text: &str) -> String {
    text.replace("`recipe ", &format!("`{} ", name()))
}

fn invoked_as() -> PathBuf {
    std::env::args_os().next().unwrap_or("recipe".into()).into()
}

/// Text from another machine, made safe for a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
