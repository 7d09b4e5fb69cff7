//! `recipe call`: any command of any service.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use clap::Args;
use recipe_client::Reply;

use crate::options::ClusterOption;
use crate::output;
use crate::request::request;

#[derive(Args)]
pub struct Options {
    /// The command's name, then its arguments; put `--` before one that starts with a dash
    #[arg(required = true, value_name = "WORD", allow_negative_numbers = true)]
    words: Vec<OsString>,
    #[command(flatten)]
    cluster: ClusterOption,
}

pub async fn run(options: &Options) -> Result<()> {
    let command: Vec<_> = options.words.iter().map(|word| word.as_bytes()).collect();
    let reply = request(&options.cluster, async |client| client.call(&command).await).await?;
    output::print_stored(&lines(reply))
}

/// A line for each value, as `redis-cli --raw` prints them.
fn lines(reply: Reply) -> Vec<u8> {
    let mut line = match reply {
        Reply::Array(items) => return items.into_iter().flat_map(lines).collect(),
        Reply::Simple(text) | Reply::Error(text) => text.into_bytes(),
        Reply::Integer(number) => number.to_string().into_bytes(),
        Reply::Bulk(bytes) => bytes,
        Reply::Nil => Vec::new(),
    };
    line.push(b'\n');
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_of_a_list_has_a_line() {
        let inner = Reply::Array(vec![Reply::Nil, Reply::Bulk(vec![0xff])]);
        assert_eq!(lines(Reply::Array(vec![Reply::Integer(-1), inner])), b"-1\n\n\xff\n");
    }
}
