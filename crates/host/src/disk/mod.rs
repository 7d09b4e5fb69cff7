//! The threads that carry out a replica's disk requests.

mod directory;
mod draft;
mod files;
mod journal;
mod spare;
#[cfg(test)]
mod tests;
mod volume;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};
use std::{io, thread};

use recipe_replica::{DiskReply, DiskRequest, FileKind, FileName};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub use self::directory::DataDirectory;
use self::draft::DraftWriter;
use self::journal::JournalWriter;
use self::spare::Spare;
pub use self::volume::{Access, Volume, VolumeFile};

/// Journal writes have a thread to themselves, so that they never wait behind a checkpoint. So do
/// removals, which can take seconds. Each thread keeps its requests in order. The replica bounds how
/// many reads and writes are outstanding.
pub(crate) struct Disk {
    journal: Worker,
    removals: Worker,
    others: Worker,
    replies: UnboundedReceiver<DiskReply>,
}

struct Worker {
    requests: mpsc::Sender<DiskRequest>,
    /// Last, because it ends once the sender is dropped.
    _thread: Joined,
}

/// Waits for a thread when dropped, so that no write of one incarnation overlaps the next.
struct Joined(Option<thread::JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        let _ = self.0.take().map(thread::JoinHandle::join);
    }
}

impl Disk {
    pub fn start(volume: Arc<dyn Volume>) -> io::Result<Self> {
        let (reply_sender, replies) = unbounded_channel();
        let spare = Arc::new(Spare::default());
        let spawn = |name: &str| {
            let (requests, inbox) = mpsc::channel();
            let (volume, replies) = (Arc::clone(&volume), reply_sender.clone());
            let spare = Arc::clone(&spare);
            thread::Builder::new()
                .name(name.into())
                .spawn(move || serve(&*volume, &spare, &inbox, &replies))
                .map(|thread| Worker { requests, _thread: Joined(Some(thread)) })
        };
        let (journal, removals, others) = (spawn("journal")?, spawn("removals")?, spawn("disk")?);
        Ok(Disk { journal, removals, others, replies })
    }

    pub fn submit(&self, request: DiskRequest) {
        let worker = match &request {
            DiskRequest::Write { file, .. } if file.kind == FileKind::Journal => &self.journal,
            DiskRequest::Remove { .. } => &self.removals,
            _ => &self.others,
        };
        // A thread that has ended has reported why.
        let _ = worker.requests.send(request);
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
    volume: &dyn Volume,
    spare: &Spare,
    requests: &mpsc::Receiver<DiskRequest>,
    replies: &UnboundedSender<DiskReply>,
) {
    let mut writers = (JournalWriter::new(), DraftWriter::default());
    for request in requests {
        let Some(reply) = execute(volume, spare, &mut writers, &request).transpose() else {
            continue;
        };
        let failed = reply.is_err();
        let reply = reply.unwrap_or_else(|error| {
            let (verb, path) = describe(volume, &request);
            DiskReply::Failed(format!("cannot {verb} {}: {error}", path.display()))
        });
        if replies.send(reply).is_err() || failed {
            return;
        }
    }
}

fn execute(
    volume: &dyn Volume,
    spare: &Spare,
    (journal, draft): &mut (JournalWriter, DraftWriter),
    request: &DiskRequest,
) -> io::Result<Option<DiskReply>> {
    Ok(Some(match *request {
        DiskRequest::List => DiskReply::Listed(files::list(volume)?),
        DiskRequest::Read { file, offset, len } => {
            DiskReply::Read(volume.open(file, Access::Read)?.read(offset, len)?)
        }
        DiskRequest::Write { file, offset, ref bytes } => {
            match file.kind {
                FileKind::Journal => journal.write(volume, spare, file, offset, bytes)?,
                _ => draft.write(volume, file, offset, bytes)?,
            }
            DiskReply::Written(file)
        }
        DiskRequest::Publish { number } => {
            draft.publish(volume, number)?;
            DiskReply::Published
        }
        DiskRequest::Remove { ref files } => {
            files::remove(volume, spare, files);
            return Ok(None);
        }
    }))
}

fn describe(volume: &dyn Volume, request: &DiskRequest) -> (&'static str, PathBuf) {
    match *request {
        DiskRequest::List => ("list", volume.path().into()),
        DiskRequest::Read { file, .. } => ("read", path_of(volume, file)),
        DiskRequest::Write { file, .. } => ("write", path_of(volume, file)),
        DiskRequest::Publish { number } => {
            let kind = FileKind::Draft;
            ("publish", path_of(volume, FileName { kind, number }))
        }
        DiskRequest::Remove { .. } => ("trim", volume.path().into()),
    }
}

fn path_of(volume: &dyn Volume, file: FileName) -> PathBuf {
    volume.path().join(file.to_string())
}
