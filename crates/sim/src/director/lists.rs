//! Clients that use several keys at once: transactions, `WATCH`, `MGET`, scans and numbered writes.
//!
//! They keep lists, which they only append to, so that [`check_transactions`] can judge them by their replies.

use std::collections::{BTreeMap, BTreeSet};

use crate::checks::LIST_MARKER;
use crate::dice::Dice;
use crate::{
    Cluster, Event, Fate, Guarantee, Op, Outcome, Process, Step, Ticket, Transaction, Violation,
    check_transactions,
};

const LISTS: usize = 3;
/// A client sends no more while this many of its commands are unanswered.
const WINDOW: usize = 12;

/// A step before its reply is known.
#[derive(Clone)]
enum Intent {
    Append(String, String),
    Read(String),
}

/// How a transaction was sent.
enum Sent {
    /// As one command.
    Alone(Ticket),
    /// After a `WATCH` and the `GET` of its first step, if it has that ticket, and then ended by this `EXEC`.
    Queued { watched: Option<Ticket>, exec: Ticket },
    /// As a numbered write, any number of times.
    Numbered(Vec<Ticket>),
}

struct Job {
    intents: Vec<Intent>,
    sent: Sent,
    first: Ticket,
    follows: Option<usize>,
}

/// The client that numbers its writes. It has one under way at a time.
#[derive(Default)]
struct Session {
    connections: BTreeMap<Process, usize>,
    opening: Option<Ticket>,
    number: usize,
    job: Option<usize>,
}

/// A `SCAN` that is under way, or has ended.
struct Scan {
    first: Ticket,
    latest: Ticket,
    found: BTreeSet<String>,
    is_whole: bool,
}

#[derive(Default)]
pub(super) struct Lists {
    connections: BTreeMap<Process, usize>,
    jobs: Vec<Job>,
    /// Each connection's latest job.
    latest: BTreeMap<usize, usize>,
    elements: usize,
    session: Session,
    scans: Vec<Scan>,
}

fn key(number: usize) -> String {
    format!("{LIST_MARKER}{number}")
}

fn op(words: &[&str]) -> Op {
    Op::Unchecked(words.iter().map(|&word| word.to_owned()).collect())
}

/// A reply's lines. No key or element holds a line break.
fn lines(cluster: &Cluster, ticket: Ticket) -> Option<Vec<String>> {
    let Outcome::Raw(text) = cluster.outcome(ticket)? else { return None };
    Some(text.split("\\r\\n").map(str::to_owned).collect())
}

fn fate(cluster: &Cluster, Ticket(operation): Ticket) -> Fate {
    match &cluster.history.records[operation].answer {
        Some((_, Outcome::Raw(text))) if text.starts_with('-') || text == "*-1" => Fate::Failed,
        Some((at, Outcome::Raw(_))) => Fate::Committed(*at),
        Some((_, Outcome::TryAgain)) => Fate::Failed,
        _ => Fate::Unknown,
    }
}

impl Intent {
    fn op(&self) -> Op {
        match self {
            Intent::Append(key, element) => op(&["APPEND", key, element]),
            Intent::Read(key) => op(&["GET", key]),
        }
    }

    /// Takes its reply, if it has one, from the start of `lines`.
    fn step(&self, lines: &mut impl Iterator<Item = String>) -> Option<Step> {
        let head = lines.next();
        let bare = |element: &str| element.trim_end_matches([',', '.']).to_owned();
        Some(match self {
            Intent::Append(key, element) => Step::Append(key.clone(), bare(element)),
            Intent::Read(key) if head.as_deref()? == "$-1" => Step::Read(key.clone(), Vec::new()),
            Intent::Read(key) => {
                Step::Read(key.clone(), lines.next()?.split_terminator(',').map(bare).collect())
            }
        })
    }
}

impl Job {
    fn transaction(&self, cluster: &Cluster) -> Transaction {
        let body = |ticket| {
            let lines = lines(cluster, ticket)
                .filter(|_| matches!(fate(cluster, ticket), Fate::Committed(_)));
            lines.into_iter().flatten().skip_while(|line| line.starts_with('*'))
        };
        let (fate, replies): (_, Vec<_>) = match &self.sent {
            Sent::Alone(ticket) => (fate(cluster, *ticket), body(*ticket).collect()),
            // A watched key has not changed when `EXEC` runs, so that is what the transaction would read.
            Sent::Queued { watched, exec } => (
                fate(cluster, *exec),
                watched.iter().chain([exec]).flat_map(|&it| body(it)).collect(),
            ),
            Sent::Numbered(attempts) => {
                let mut fates = attempts.iter().map(|&ticket| fate(cluster, ticket));
                (
                    fates.find(|it| matches!(it, Fate::Committed(_))).unwrap_or(Fate::Unknown),
                    Vec::new(),
                )
            }
        };
        let mut replies = replies.into_iter();
        let steps = self.intents.iter().filter_map(|intent| intent.step(&mut replies)).collect();
        let called_at = cluster.history.records[self.first.0].called_at;
        Transaction { steps, called_at, fate, follows: self.follows }
    }
}

impl Lists {
    /// Has one of the clients send something to a replica.
    pub fn act(&mut self, process: Process, cluster: &mut Cluster, dice: &mut Dice) {
        if dice.percent(30) {
            return self.send_numbered(process, cluster, dice);
        }
        let connection = self.connect(process, cluster);
        if cluster.clients.unanswered(connection) >= WINDOW {
            return;
        }
        // Several at once share a unit, and so an entry.
        for _ in 0..dice.pick(&[1, 1, 2, 3]) {
            match dice.below(10) {
                0..3 => self.send_alone(connection, cluster, dice),
                3..9 => self.send_queued(connection, cluster, dice),
                _ => self.scan(connection, cluster, dice),
            }
        }
    }

    fn connect(&mut self, process: Process, cluster: &mut Cluster) -> usize {
        cluster.private_connection(&mut self.connections, process, &cluster.directory.tls.clone())
    }

    /// Some lists get long enough for their replies to count against a batch.
    fn append(&mut self, key: String, dice: &mut Dice) -> Intent {
        self.elements += 1;
        let padding = ".".repeat(if key.ends_with('0') && dice.percent(10) { 400 } else { 0 });
        Intent::Append(key, format!("{}{padding},", self.elements))
    }

    fn add(&mut self, connection: usize, intents: Vec<Intent>, first: Ticket, sent: Sent) {
        let follows = self.latest.insert(connection, self.jobs.len());
        self.jobs.push(Job { intents, sent, first, follows });
    }

    fn send_one(
        &mut self,
        connection: usize,
        intents: Vec<Intent>,
        op: Op,
        cluster: &mut Cluster,
    ) -> Ticket {
        let ticket = cluster.pipeline(connection, [op])[0];
        self.add(connection, intents, ticket, Sent::Alone(ticket));
        ticket
    }

    fn send_alone(&mut self, connection: usize, cluster: &mut Cluster, dice: &mut Dice) {
        let key = key(dice.below(LISTS));
        match dice.below(4) {
            0 => _ = self.read_all(connection, cluster),
            // A write that only reads: an empty list is the same as none.
            1 => (0..dice.pick(&[1, 6])).for_each(|_| {
                self.send_one(
                    connection,
                    vec![Intent::Read(key.clone())],
                    op(&["SET", &key, "", "NX", "GET"]),
                    cluster,
                );
            }),
            _ => {
                let append = self.append(key, dice);
                self.send_one(connection, vec![append.clone()], append.op(), cluster);
            }
        }
    }

    fn read_all(&mut self, connection: usize, cluster: &mut Cluster) -> Ticket {
        let words = ["MGET".to_owned()].into_iter().chain((0..LISTS).map(key)).collect();
        self.send_one(
            connection,
            (0..LISTS).map(key).map(Intent::Read).collect(),
            Op::Unchecked(words),
            cluster,
        )
    }

    /// Reads all lists at a replica.
    pub fn read_at(&mut self, process: Process, cluster: &mut Cluster) -> Ticket {
        let connection = self.connect(process, cluster);
        self.read_all(connection, cluster)
    }

    fn send_queued(&mut self, connection: usize, cluster: &mut Cluster, dice: &mut Dice) {
        let (mut intents, mut watched) = (Vec::new(), None);
        let first = Ticket(cluster.history.records.len());
        let mut ops = Vec::new();
        let mut meddling = None;
        if dice.percent(50) {
            let key = key(dice.below(LISTS));
            watched = Some(Ticket(first.0 + 1));
            ops.extend([op(&["WATCH", &key]), op(&["GET", &key])]);
            intents.push(Intent::Read(key.clone()));
            // The client's own write to the key has to abort the transaction too.
            meddling = dice.percent(30).then(|| self.append(key, dice));
            ops.extend(meddling.iter().map(Intent::op));
        }
        ops.push(op(&["MULTI"]));
        for _ in 0..1 + dice.below(3) {
            let key = key(dice.below(LISTS));
            intents.push(if dice.percent(60) { self.append(key, dice) } else { Intent::Read(key) });
            ops.extend(intents.last().map(Intent::op));
        }
        ops.push(op(&["EXEC"]));
        let tickets = cluster.pipeline(connection, ops);
        if let Some(append) = meddling {
            self.add(connection, vec![append], tickets[2], Sent::Alone(tickets[2]));
        }
        self.add(
            connection,
            intents,
            first,
            Sent::Queued { watched, exec: tickets[tickets.len() - 1] },
        );
    }

    /// Opens the session, sends its write again, even one that has been answered, or sends its next.
    pub fn send_numbered(&mut self, process: Process, cluster: &mut Cluster, dice: &mut Dice) {
        let tls = cluster.directory.tls.clone();
        let connection = cluster.private_connection(&mut self.session.connections, process, &tls);
        let opened = self.session.opening.and_then(|ticket| lines(cluster, ticket));
        let id = opened.and_then(|lines| Some(lines[0].strip_prefix('+')?.to_owned()));
        if cluster.clients.unanswered(connection) > 0 {
            return;
        }
        let Some(id) = id else {
            if self.session.opening.is_none_or(|ticket| cluster.outcome(ticket).is_some()) {
                self.session.opening =
                    Some(cluster.pipeline(connection, [op(&["RECIPE.OPEN"])])[0]);
            }
            return;
        };
        let is_done = |&job: &usize| self.jobs[job].transaction(cluster).fate != Fate::Unknown;
        if self.session.job.is_none_or(|job| is_done(&job) && dice.percent(60)) {
            let intents = vec![self.append(key(dice.below(LISTS)), dice)];
            let first = Ticket(cluster.history.records.len());
            (self.session.number, self.session.job) =
                (self.session.number + 1, Some(self.jobs.len()));
            self.jobs.push(Job { intents, sent: Sent::Numbered(Vec::new()), first, follows: None });
        }
        let (number, job) =
            (self.session.number.to_string(), self.session.job.map(|job| &mut self.jobs[job]));
        if let Some(Job { intents, sent: Sent::Numbered(attempts), .. }) = job {
            let ops = [op(&["RECIPE.NUMBER", &id, &number, &number, "WRITES"]), intents[0].op()];
            attempts.push(cluster.pipeline(connection, ops)[1]);
        }
    }

    /// Takes the next step of a scan, at whichever replica, or begins one.
    fn scan(&mut self, connection: usize, cluster: &mut Cluster, dice: &mut Dice) {
        let mut send = |cursor: &str, cluster: &mut Cluster| {
            let (pattern, count) = (format!("{LIST_MARKER}*"), dice.pick(&["10", "1000"]));
            cluster.pipeline(connection, [op(&["SCAN", cursor, "MATCH", &pattern, "COUNT", count])])
                [0]
        };
        if let Some(scan) = self.scans.last_mut().filter(|scan| !scan.is_whole) {
            if cluster.outcome(scan.latest).is_none() {
                return;
            } else if let Some([_, _, cursor, keys @ ..]) = lines(cluster, scan.latest).as_deref() {
                scan.found.extend(keys.iter().filter(|it| it.starts_with(LIST_MARKER)).cloned());
                scan.is_whole = cursor == "0";
                if !scan.is_whole {
                    scan.latest = send(cursor, cluster);
                }
                return;
            }
        }
        let first = send("0", cluster);
        self.scans.push(Scan { first, latest: first, found: BTreeSet::new(), is_whole: false });
    }

    /// Judges all that the clients were told.
    pub fn check(&self, cluster: &mut Cluster) -> Result<(), Violation> {
        let history: Vec<_> = self.jobs.iter().map(|job| job.transaction(cluster)).collect();
        check_transactions(&history)?;
        self.scans
            .iter()
            .filter(|scan| scan.is_whole)
            .try_for_each(|scan| check_scan(scan, &history, cluster))?;
        for Job { sent, .. } in &self.jobs {
            match sent {
                Sent::Alone(_) => {}
                Sent::Queued { exec, .. } => {
                    let is_aborted = lines(cluster, *exec).is_some_and(|lines| lines == ["*-1"]);
                    cluster.reach.add(Event::Abort, is_aborted.into());
                    cluster.reach.add(
                        Event::Transaction,
                        matches!(fate(cluster, *exec), Fate::Committed(_)).into(),
                    );
                }
                Sent::Numbered(attempts) => check_repeats(attempts, cluster)?,
            }
        }
        Ok(())
    }
}

/// A whole scan finds every key that was there from its start to its end.
fn check_scan(
    scan: &Scan,
    history: &[Transaction],
    cluster: &mut Cluster,
) -> Result<(), Violation> {
    cluster.reach.add(Event::Scan, 1);
    let first = &cluster.history.records[scan.first.0];
    let earlier =
        history.iter().filter(|it| matches!(it.fate, Fate::Committed(at) if at < first.called_at));
    let is_missed = |step: &Step| matches!(step, Step::Append(key, _) if !scan.found.contains(key));
    earlier.into_iter().find(|it| it.steps.iter().any(is_missed)).map_or(Ok(()), |missed| {
        let evidence = vec![missed.to_string(), crate::checks::marked(first)];
        Err(Violation {
            evidence,
            ..Violation::new(Guarantee::Linearizable, "a scan missed a key")
        })
    })
}

/// Every replica knows the session, and answers a repeat as the write was answered.
fn check_repeats(attempts: &[Ticket], cluster: &mut Cluster) -> Result<(), Violation> {
    let replies =
        attempts.iter().filter_map(|&ticket| Some((ticket, lines(cluster, ticket)?.remove(0))));
    let replies: Vec<_> =
        replies.filter(|(_, it)| !it.starts_with("-NOREPLY") && !it.starts_with("-OOM")).collect();
    cluster.reach.add(Event::Repeat, replies.len().saturating_sub(1) as u64);
    match replies.iter().find(|(_, reply)| *reply != replies[0].1 || !reply.starts_with(':')) {
        None => Ok(()),
        Some(&(wrong, _)) => {
            let [first, wrong] = [replies[0].0, wrong].map(|it| &cluster.history.records[it.0]);
            let evidence = vec![first.to_string(), crate::checks::marked(wrong)];
            Err(Violation {
                evidence,
                ..Violation::new(
                    Guarantee::ExactlyOnce,
                    "a numbered write was not known for the same one",
                )
            })
        }
    }
}
