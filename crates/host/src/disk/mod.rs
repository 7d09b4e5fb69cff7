//! The two threads that carry out a replica's disk requests.

mod directory;
mod files;
mod journal;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};
use std::{io, thread};

use recipe_replica::{DiskReply, DiskRequest, FileKind, FileName};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub use self::directory::DataDirectory;
use self::journal::JournalWriter;

/// Journal writes have a thread to themselves, so that they never wait behind a checkpoint. Each
/// thread keeps its requests in order. The replica bounds how many are outstanding.
pub(crate) struct Disk {
    journal: mpsc::Sender<DiskRequest>,
    others: mpsc::Sender<DiskRequest>,
    replies: UnboundedReceiver<DiskReply>,
}

impl Disk {
    pub fn start(directory: DataDirectory) -> io::Result<Self> {
        let directory = Arc::new(directory);
        let (reply_sender, replies) = unbounded_channel();
        let spawn = |name: &str| {
            let (sender, requests) = mpsc::channel();
            let (directory, replies) = (Arc::clone(&directory), reply_sender.clone());
            thread::Builder::new()
                .name(name.into())
                .spawn(move || serve(&directory, &requests, &replies))
                .map(|_| sender)
        };
        Ok(Disk { journal: spawn("journal")?, others: spawn("disk")?, replies })
    }

    pub fn submit(&self, request: DiskRequest) {
        let thread = match &request {
            DiskRequest::Write { file, .. } if file.kind == FileKind::Journal => &self.journal,
            _ => &self.others,
        };
        // A thread that has ended has reported why.
        let _ = thread.send(request);
    }

    /// A reply, if one has come. Otherwise the task is woken for the next.
    pub fn take_reply(&mut self, cx: &mut Context<'_>) -> Option<DiskReply> {
        match self.replies.poll_recv(cx) {
            Poll::Ready(reply) => reply,
            Poll::Pending => None,
        }
    }
}

/// Ends at the first failure: after a failed write or sync, a later sync that succeeds would vouch
/// for bytes that are lost.
fn serve(
    directory: &DataDirectory,
    requests: &mpsc::Receiver<DiskRequest>,
    replies: &UnboundedSender<DiskReply>,
) {
    let mut journal = JournalWriter::new();
    for request in requests {
        let Some(reply) = execute(directory, &mut journal, &request).transpose() else {
            continue;
        };
        let failed = reply.is_err();
        let reply = reply.unwrap_or_else(|error| {
            let (verb, path) = describe(directory, &request);
            DiskReply::Failed(format!("cannot {verb} {}: {error}", path.display()))
        });
        if replies.send(reply).is_err() || failed {
            return;
        }
    }
}

fn execute(
    directory: &DataDirectory,
    journal: &mut JournalWriter,
    request: &DiskRequest,
) -> io::Result<Option<DiskReply>> {
    Ok(Some(match *request {
        DiskRequest::List => DiskReply::Listed(files::list(directory)?),
        DiskRequest::Read { file, offset, len } => {
            DiskReply::Read(files::read(directory, file, offset, len)?)
        }
        DiskRequest::Write { file, offset, ref bytes } => {
            match file.kind {
                FileKind::Journal => journal.write(directory, file, offset, bytes)?,
                _ => files::write(directory, file, offset, bytes)?,
            }
            DiskReply::Written(file)
        }
        DiskRequest::Publish { number } => {
            files::publish(directory, number)?;
            DiskReply::Published
        }
        DiskRequest::Remove { ref files } => {
            files::remove(directory, files);
            return Ok(None);
        }
    }))
}

fn describe(directory: &DataDirectory, request: &DiskRequest) -> (&'static str, PathBuf) {
    match *request {
        DiskRequest::List => ("list", directory.path().into()),
        DiskRequest::Read { file, .. } => ("read", directory.path_of(file)),
        DiskRequest::Write { file, .. } => ("write", directory.path_of(file)),
        DiskRequest::Publish { number } => {
            let kind = FileKind::Draft;
            ("publish", directory.path_of(FileName { kind, number }))
        }
        DiskRequest::Remove { .. } => ("trim", directory.path().into()),
    }
}
